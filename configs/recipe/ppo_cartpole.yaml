steps: 100_000
algo:
  name: ppo
  num_envs: 256
  rollout_steps: 16
  epochs: 3
  minibatches: 4
  gamma: 0.98
optim:
  adamw: {lr: 0.006}
