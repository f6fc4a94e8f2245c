# RL Baselines3 Zoo's network and discounts, with a larger batch and a rate to suit it.
untuned: true
steps: 10_000_000
algo:
  name: ppo
  num_envs: 32
  epochs: 5
  minibatches: 16
  gamma: 0.95
  gae_lambda: 0.9
policy:
  mlp: {hidden: [256, 256], activation: relu}
optim:
  adamw: {lr: 0.0001}
with_gaussian:
  algo: {initial_std: 0.35}
