steps: 1_500_000
algo:
  name: ppo
  num_envs: 64
  rollout_steps: 64
optim:
  adamw: {lr: 0.0015}
