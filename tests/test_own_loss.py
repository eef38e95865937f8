import numpy as np
import pytest
import torch
from helpers import SMALL, checked

import spa_ray
from spa_ray import UserError
from spa_ray.algorithms.losses import spa_actor_loss

pytestmark = pytest.mark.usefixtures("cluster")


def scaled(q, action, logged, proficient, alpha, eta, factor=1):
    return spa_actor_loss(q, action, logged, proficient, alpha, factor * eta), {"share": proficient, "factor": factor}


def branching(q, action, *_):
    return -q.mean() if q.mean() > 0 else action.sum()


def per_row(q, *_):
    return -q


def noisy(q, *_):
    return -(q * torch.rand_like(q)).mean()


def flat(q, action, logged, *_):
    return logged.sum()


@pytest.fixture
def train(tanks_log, tmp_path):
    base = SMALL | {"dataset": tanks_log, "env": "lab:Tanks-v0"}
    return lambda out, **finetune: spa_ray.train(
        **base | {f"finetune.{k}": v for k, v in finetune.items()}, out=tmp_path / out
    )


def test_an_own_loss_takes_the_place_of_ours_with_its_arguments_and_metrics(train):
    own, ours = train("own", eta=0.25, actor_loss=scaled, actor_loss_args={"factor": 4}), train("ours", eta=1)
    np.testing.assert_equal(own.load_checkpoint().learner, ours.load_checkpoint().learner)
    first, *_, last = own.metrics
    assert (first["loss/factor"], last["loss/factor"]) == (None, 4)
    assert last["loss/share"] == pytest.approx((last["constrained_offline"] + 7 * last["constrained_online"]) / 8)


def test_a_run_does_not_resume_with_a_loss_that_has_changed(train, monkeypatch):
    train("run", actor_loss=scaled)
    with monkeypatch.context() as patch:
        patch.setattr(scaled, "__defaults__", (2,))
        with pytest.raises(UserError, match="another loss"):
            train("run", actor_loss=scaled, env_steps=500)
    assert train("run", actor_loss=scaled, env_steps=500).summary["env_steps"] == 500


@pytest.mark.parametrize(
    ("finetune", "message"),
    [
        ({"actor_loss": branching}, "cannot be compiled"),
        ({"actor_loss": per_row}, "returns one number"),
        ({"actor_loss": noisy}, "two results"),
        ({"actor_loss": flat}, "no gradient"),
        ({"actor_loss": lambda q, *_: q.sum()}, "top of its module"),
        ({"actor_loss": scaled, "actor_loss_args": {"facter": 2}}, "facter"),
        ({"actor_loss_args": {"factor": 2}}, "no finetune.actor_loss"),
    ],
)
def test_a_faulty_loss_is_refused_before_training(tanks_log, finetune, message):
    with pytest.raises(UserError, match=message):
        checked(tanks_log, env="lab:Tanks-v0", finetune=finetune)
