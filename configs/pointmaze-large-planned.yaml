# Rollouts start from the maze's least familiar free cells, and travel between them costs its l1 distance.
dataset: D4RL/pointmaze/large-v2
pretrain: {updates: 1e6}
finetune: {env_steps: 3e5, eta: 0.1}
collect: {strategy: joint, budget: 10000, cost: l1, noise: 0.6, noise_hold: 10, explore_rate: 1}
replay: {n_step: 5, offline_share: 0.5}
learner: {gamma: 0.995}
