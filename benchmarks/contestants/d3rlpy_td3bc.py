"""TD3+BC in d3rlpy, without the logging that `fit` adds."""

import d3rlpy
import torch

from benchmarks.contestants import BATCH, HIDDEN, make_log, serve

if __name__ == "__main__":
    torch.set_num_threads(1)
    log = make_log()
    dataset = d3rlpy.dataset.MDPDataset(
        log["observations"], log["actions"], log["rewards"], log["terminals"], log["timeouts"]
    )
    encoder = d3rlpy.models.VectorEncoderFactory(HIDDEN)
    config = d3rlpy.algos.TD3PlusBCConfig(
        batch_size=BATCH, actor_encoder_factory=encoder, critic_encoder_factory=encoder
    )
    model = config.create(device="cpu:0")
    model.build_with_dataset(dataset)
    serve(lambda updates: [model.update(dataset.sample_transition_batch(BATCH)) for _ in range(updates)])
