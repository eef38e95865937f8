"""An actor loss of your own: Eq. 6, with a constraint that pulls less hard on actions that are far from the log."""

from torch.nn.functional import huber_loss

from spa_ray.algorithms.losses import q_weight


def huber(q, action, logged, proficient, alpha, eta, delta=0.1):
    distance = 2 * huber_loss(action, logged, reduction="none", delta=delta).mean(-1)
    loss = (-q_weight(q, alpha) * q + eta * proficient * distance).mean()
    return loss, {"distance": distance, "far": (action - logged).abs() > delta}
