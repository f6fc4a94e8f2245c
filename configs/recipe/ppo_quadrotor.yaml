steps: 6_000_000
algo:
  name: ppo
  num_envs: 512
  rollout_steps: 32
  epochs: 4
  minibatches: 8
  gamma: 0.985
policy:
  mlp: {action_history: 2}
optim:
  adamw: {lr: 0.003}
with_gaussian:
  algo: {initial_std: 0.3}
