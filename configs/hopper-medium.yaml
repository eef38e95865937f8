# Fetch the data first: minari download mujoco/hopper/medium-v0
dataset: mujoco/hopper/medium-v0
pretrain: {updates: 1e6}
finetune: {env_steps: 3e5}
