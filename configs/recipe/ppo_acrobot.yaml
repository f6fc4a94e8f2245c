steps: 800_000
algo:
  name: ppo
  num_envs: 256
  rollout_steps: 32
  epochs: 4
  minibatches: 4
  entropy_coef: 0.005
optim:
  adamw: {lr: 0.005}
