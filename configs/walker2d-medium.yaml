dataset: mujoco/walker2d/medium-v0
pretrain: {updates: 1e6}
finetune: {env_steps: 3e5}
