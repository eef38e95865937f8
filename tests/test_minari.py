import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import gymnasium as gym
import lab
import minari
import numpy as np
import pytest
from helpers import checked, command, store_minari, write_minari

from spa_ray import UserError, load_dataset
from spa_ray.envs.specs import find_spec

STORAGES = ["hdf5", "arrow"]


def edit_metadata(folder, **changes):
    path = folder / "data/metadata.json"
    metadata = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({name: value for name, value in metadata.items() if value is not None}))


@pytest.mark.parametrize("form", STORAGES)
def test_episodes_become_rows_without_a_shift(tmp_path, form):
    episodes = write_minari(tmp_path / "log", gym.make("Hopper-v5", max_episode_steps=25), 12, states=True, form=form)
    data = load_dataset(tmp_path / "log")
    assert np.array_equal(data.observations, np.vstack([e.observations[:-1] for e in episodes], dtype=np.float32))
    assert np.array_equal(data.next_observations, np.vstack([e.observations[1:] for e in episodes], dtype=np.float32))
    assert np.array_equal(data.actions, np.vstack([e.actions for e in episodes]))
    assert np.array_equal(data.terminals, np.hstack([e.terminations for e in episodes]))
    assert np.array_equal(data.timeouts, np.hstack([e.truncations & ~e.terminations for e in episodes]))
    assert data.terminals.any()
    assert data.timeouts.any()
    assert np.array_equal(data.states[:, :6], np.vstack([e.infos["qpos"][:-1] for e in episodes]))


def test_an_id_its_folders_and_an_open_dataset_are_one(hopper_log, minari_home):
    folder, opened = minari_home / hopper_log, minari.load_dataset(hopper_log)
    sources = hopper_log, folder, folder / "data", folder / "data/main_data.hdf5", opened
    assert len({load_dataset(source).fingerprint() for source in sources}) == 1
    assert len(load_dataset(opened.filter_episodes(lambda episode: episode.id < 30)).ends) == 30


@pytest.mark.parametrize("form", STORAGES)
def test_dict_observations_keep_one_order_and_a_goal_is_read_in_each_row(tmp_path, form):
    def move_goal(episode):
        episode["observations"]["desired_goal"][3:] += 1
        return episode

    env = gym.make(find_spec("PointMaze_UMaze-v3"), max_episode_steps=5)
    (episode,) = write_minari(tmp_path / "log", env, 1, edit=move_goal, form=form)
    backwards = gym.spaces.Dict(list(env.observation_space.items())[::-1])
    store_minari(tmp_path / "backwards", [episode], backwards, env.action_space, env.spec, form)
    for name in ("log", "backwards"):
        task = checked(tmp_path / name, data={"replay_rows": 0})
        assert np.array_equal(task.layout.flatten(env.reset(seed=0)[0]), task.data.observations[0])
        goals = task.data.observations[:, task.layout.columns("desired_goal")]
        assert np.array_equal(goals, np.float32(episode.observations["desired_goal"][:-1]))
    assert (
        load_dataset([tmp_path / "log", tmp_path / "backwards"]).fingerprint()
        == load_dataset([tmp_path / "log"] * 2).fingerprint()
    )


@pytest.mark.parametrize("form", STORAGES)
def test_an_episode_without_its_last_observation_loses_one_row_and_shifts_nothing(tmp_path, form):
    cuts = iter([None, -1, None])
    episodes = write_minari(
        tmp_path / "log",
        gym.make("Tanks-v0"),
        3,
        edit=lambda e: e | {"observations": e["observations"][: next(cuts)]},
        form=form,
    )
    with pytest.warns(UserWarning, match=r"episode 1 \(row 99\)"):
        data = load_dataset(tmp_path / "log")
    assert data.ends.tolist() == [49, 98, 148]
    assert np.array_equal(data.actions[99:], episodes[2].actions)
    assert np.array_equal(data.next_observations[98], np.float32(episodes[1].observations[-1]))


def test_discrete_actions_are_refused(tmp_path):
    write_minari(tmp_path / "log", gym.make("CartPole-v1"), 1)
    with pytest.raises(UserError, match="continuous actions"):
        load_dataset(tmp_path / "log")


def test_the_evaluation_env_is_used_and_episodes_are_always_capped(tmp_path):
    write_minari(tmp_path / "log", gym.make("Tanks-v0"), 1)
    edit_metadata(tmp_path / "log", env_spec=gym.make("Tanks-v0", max_episode_steps=10**6).spec.to_json())
    assert checked(tmp_path / "log").site.blueprint.episode_steps == 10_000
    edit_metadata(tmp_path / "log", eval_env_spec=gym.make("Tanks-v0", max_episode_steps=30).spec.to_json())
    assert checked(tmp_path / "log").site.blueprint.episode_steps == 30


def test_a_dataset_whose_env_cannot_be_built_trains_offline_only(tmp_path):
    write_minari(tmp_path / "log", env := gym.make("Tanks-v0"), 1)
    edit_metadata(tmp_path / "log", env_spec=env.spec.to_json().replace("lab:", "gone:"))
    with pytest.raises(UserError, match=r"Cannot import gone.*set `env`"):
        checked(tmp_path / "log")
    with pytest.warns(UserWarning, match="without an env"):
        task = checked(tmp_path / "log", finetune={"env_steps": 0})
    assert np.array_equal(task.scaling.action_bounds, [lab.LOW, lab.HIGH])


@pytest.mark.parametrize("changes", [{}, {"observation_space": None}])
def test_a_dataset_cannot_call_a_function_of_its_choice(tmp_path, changes):
    write_minari(tmp_path / "log", env := gym.make("Tanks-v0"), 1)
    spec = json.loads(env.spec.to_json()) | {"entry_point": "os:makedirs", "kwargs": {"name": str(tmp_path / "made")}}
    edit_metadata(tmp_path / "log", env_spec=json.dumps(spec), **changes)
    with pytest.raises(UserError, match="no Env class"):
        checked(tmp_path / "log")
    assert not (tmp_path / "made").exists()


@pytest.fixture
def hub(tmp_path):
    """A server that answers as Minari's remote does, for the files under `tmp_path / "remote"`."""
    root, commit = tmp_path / "remote", "0" * 40

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, files = self.path.partition("?")[0], [file for file in root.rglob("*") if file.is_file()]
            names = {str(file.relative_to(root)): file for file in files}
            if "/resolve/" in path:
                body = names[path.partition(f"{commit}/")[2]].read_bytes()
            elif "/tree/" in path:
                body = json.dumps(
                    [{"type": "file", "path": n, "size": f.stat().st_size, "oid": commit} for n, f in names.items()]
                ).encode()
            else:
                body = json.dumps({"id": "lab", "sha": commit, "siblings": [{"rfilename": n} for n in names]}).encode()
            self.send_response(200)
            for header in {"Content-Length": len(body), "ETag": f'"{len(body)}"', "X-Repo-Commit": commit}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HOME": str(tmp_path / "cache"),
            "MINARI_DATASETS_PATH": str(tmp_path / "local"),
        }
        server.shutdown()


def test_an_id_is_downloaded_once_and_an_unknown_one_is_refused(hub, tmp_path):
    write_minari(tmp_path / "remote/tanks-v0", gym.make("Tanks-v0"), 2)
    out, errors = command("inspect", "lab/tanks-v0", env=hub).communicate()
    assert "100 rows" in out, errors
    assert "100%" in errors
    assert command("inspect", "lab/tanks-v0", env=hub).communicate() == (out, "")
    assert "minari list remote" in command("inspect", "lab/tanks-v1", env=hub).communicate()[1]
    assert [path.name for path in (tmp_path / "local").glob("*/*")] == ["tanks-v0"]
