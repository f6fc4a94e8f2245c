untuned: true
steps: 100_000_000
algo:
  name: ars
  directions: 256
  top: 64
  sigma: 0.02
  episodes: 2
policy:
  linear: {bias: true}
optim:
  sgd: {lr: 0.01}
