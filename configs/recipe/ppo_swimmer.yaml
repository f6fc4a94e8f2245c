# A good stroke first slows the swimmer down, so a short horizon never finds it.
steps: 1_000_000
algo:
  name: ppo
  rollout_steps: 512
  gamma: 0.9999
  gae_lambda: 0.99
optim:
  adamw: {lr: 0.004}
with_gaussian:
  algo: {initial_std: 1.0}
