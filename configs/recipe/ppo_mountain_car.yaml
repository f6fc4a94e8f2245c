# Nothing is learnt until chance reaches the flag, which takes many envs and some entropy.
steps: 1_200_000
algo:
  name: ppo
  num_envs: 256
  rollout_steps: 64
  epochs: 4
  minibatches: 8
  gamma: 0.995
  gae_lambda: 0.98
  entropy_coef: 0.01
optim:
  adamw: {lr: 0.01}
