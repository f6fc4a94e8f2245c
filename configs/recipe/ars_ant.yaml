# The settings of Mania, Guy and Recht (2018).
untuned: true
steps: 75_000_000
algo:
  name: ars
  directions: 60
  top: 20
  sigma: 0.025
  alive_bonus: 1.0
optim:
  sgd: {lr: 0.015}
