steps: 600_000
algo:
  name: ppo
  num_envs: 32
  gamma: 0.999
  gae_lambda: 0.97
  entropy_coef: 0.005
optim:
  adamw: {lr: 0.003}
