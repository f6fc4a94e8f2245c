# With less exploration or a shorter horizon, some seeds settle for one long dive.
steps: 1_000_000
algo:
  name: ppo
  num_envs: 32
  gamma: 0.995
  gae_lambda: 0.97
  entropy_coef: 0.01
optim:
  adamw: {lr: 0.001}
with_gaussian:
  algo: {initial_std: 1.0}
