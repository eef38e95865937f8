dataset: log.csv
data:
  time: time
  observations: [inside, outside]
  actions: [power]
  reward: room:reward
env: room:Room-v0
env_kwargs: {leak: 0.05}
out: runs/heater
pretrain: {updates: 2000}
finetune: {env_steps: 6000}
evaluation: {every: 1000}
network: {hidden: [64, 64]}
learner: {gamma: 0.9}   # The heater's effect is over within a few hours.
resources: {workers: 0}
