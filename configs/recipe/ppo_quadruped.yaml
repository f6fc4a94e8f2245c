steps: 6_500_000
eval: {episodes: 100}
algo:
  name: ppo
  num_envs: 512
  rollout_steps: 24
  epochs: 4
  minibatches: 8
  gamma: 0.97
  entropy_coef: 0.003
policy:
  mlp: {hidden: [128, 128], activation: elu, obs_history: 1, action_history: 2}
optim:
  adamw: {lr: 0.0007}
with_gaussian:
  algo: {initial_std: 0.3}
