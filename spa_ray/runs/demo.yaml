# The settings of `spa-ray demo`, which makes the dataset too.
pretrain: {updates: 5000}
finetune: {env_steps: 40000, eta: 0.1}
collect:
  strategy: joint
  budget: 1000
  cost: l1
  noise: 0.6      # A point mass goes nowhere on noise that changes at every step.
  noise_hold: 10
evaluation: {every: 5000, episodes: 20}
replay: {n_step: 10, offline_share: 0.5}   # The reward is sparse, and only the log covers the way to it.
learner: {gamma: 0.995}
resources: {workers: 2}
