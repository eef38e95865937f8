# The settings of `spa-ray demo`, which makes the dataset too.
pretrain: {updates: 5000}
finetune: {env_steps: 55000, eta: 0.1, averaging: 5000}
collect:
  strategy: joint
  budget: 2000
  cost: l1
  noise: 0.6      # A point mass goes nowhere on noise that changes at every step.
  noise_hold: 10
evaluation: {every: 5000, episodes: 30}
network: {hidden: [128, 128]}
# The only reward lies hundreds of steps from most starts. These carry it back along the logged corridors quickly.
replay: {n_step: 5, offline_share: 0.5}
learner: {gamma: 0.995, tau: 0.02, learning_rate: 1e-3}
resources: {workers: 2}
