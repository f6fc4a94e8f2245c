# Much noise throws it on its back. Standardized, its rare contact forces would swamp the rest.
steps: 1_800_000
eval: {episodes: 10}
algo:
  name: ppo
  num_envs: 32
  epochs: 6
  gamma: 0.98
  gae_lambda: 0.9
policy:
  mlp: {activation: silu, normalize_obs: shrink}
  gru: {normalize_obs: shrink}
  linear: {normalize_obs: shrink}
optim:
  adamw: {lr: 0.001}
with_gaussian:
  algo: {initial_std: 0.35}
