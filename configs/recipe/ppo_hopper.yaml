steps: 1_200_000
algo:
  name: ppo
  num_envs: 32
optim:
  adamw: {lr: 0.002}
