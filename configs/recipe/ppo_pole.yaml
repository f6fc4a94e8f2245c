# Wide exploration keeps the policy practised at the edge of what the motor can save.
steps: 500_000
algo:
  name: ppo
  num_envs: 256
  rollout_steps: 32
  epochs: 4
  minibatches: 4
  gamma: 0.95
  entropy_coef: 0.01
policy:
  mlp: {normalize_obs: scale}
  gru: {normalize_obs: scale}
  linear: {normalize_obs: scale}
optim:
  adamw: {lr: 0.003}
  lamb: {lr: 0.005}
with_gaussian:
  algo: {initial_std: 1.0}
