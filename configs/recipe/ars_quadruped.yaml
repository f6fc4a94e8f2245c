untuned: true
steps: 100_000_000
algo:
  name: ars
  directions: 64
  top: 24
  sigma: 0.01
  horizon: 150
policy:
  linear: {bias: true, obs_history: 0, action_history: 0}
optim:
  sgd: {lr: 0.005}
