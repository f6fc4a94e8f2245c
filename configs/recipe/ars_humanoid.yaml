# The settings of Mania, Guy and Recht (2018). Their sigma of 0.0075 and rate of 0.02 are in the
# env's units of action, and ours are in half ranges, which are 0.4 here.
untuned: true
steps: 250_000_000
algo:
  name: ars
  directions: 230
  top: 230
  sigma: 0.01875
  alive_bonus: 5.0
optim:
  sgd: {lr: 0.05}
