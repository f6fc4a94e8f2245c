# With the reward for standing left in, it would learn to stand still.
choose: {schedule: cosine}
steps: 2_500_000
algo:
  name: ars
  directions: 8
  top: 4
  sigma: 0.025
  alive_bonus: 1.0
policy:
  linear: {bias: true}
optim:
  sgd: {lr: 0.015}
