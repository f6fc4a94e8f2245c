steps: 200_000
algo:
  name: ppo
  num_envs: 64
  rollout_steps: 32
optim:
  adamw: {lr: 2e-3}
