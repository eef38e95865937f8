# Rollouts start from the buffer's least familiar states, and travel between them costs its l2 distance.
dataset: mujoco/hopper/medium-v0
pretrain: {updates: 1e6}
finetune: {env_steps: 3e5}
collect: {strategy: joint, budget: 20000, cost: l2, rollout_steps: 250}
