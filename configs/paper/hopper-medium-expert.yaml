dataset: hopper_medium_expert-v2.hdf5
pretrain: {method: td3bc, updates: 1e6}
finetune: {method: spa, env_steps: 3e5, eta: 1.0, averaging: 0}
collect: {noise: 0.1}
network: {layer_norm: false}
replay: {n_step: 1, offline_share: 0.5}
