# White noise averages out before it moves the car, and the policy then learns to stand still.
steps: 300_000
algo:
  name: ppo
  num_envs: 256
  rollout_steps: 32
  epochs: 4
  minibatches: 4
  gamma: 0.999
optim:
  adamw: {lr: 0.003}
with_gaussian:
  algo: {initial_std: 1.0, noise_correlation: 0.9}
