steps: 400_000
algo:
  name: ppo
  num_envs: 256
  rollout_steps: 32
  epochs: 6
  minibatches: 8
  gamma: 0.97
  gae_lambda: 0.9
policy:
  mlp: {activation: relu}
optim:
  adamw: {lr: 0.005}
