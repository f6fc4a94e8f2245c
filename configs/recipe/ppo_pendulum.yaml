# With less exploration, some seeds only ever learn to swing up from one side.
steps: 500_000
algo:
  name: ppo
  num_envs: 512
  rollout_steps: 16
  epochs: 4
  minibatches: 8
  gamma: 0.97
  entropy_coef: 0.01
policy:
  mlp: {activation: relu}
optim:
  adamw: {lr: 0.01}
with_gaussian:
  algo: {initial_std: 1.0}
