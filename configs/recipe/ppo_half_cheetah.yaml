steps: 2_500_000
algo:
  name: ppo
  num_envs: 64
  rollout_steps: 64
  gamma: 0.98
  gae_lambda: 0.9
policy:
  mlp: {activation: silu}
optim:
  adamw: {lr: 0.0015}
with_gaussian:
  algo: {initial_std: 0.5}
