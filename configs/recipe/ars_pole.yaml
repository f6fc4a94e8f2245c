steps: 2_000_000
algo:
  name: ars
  directions: 256
  top: 64
  sigma: 0.5
# Subtracting the mean would move the set point to whichever side the pole has fallen most.
policy:
  linear: {normalize_obs: scale}
  mlp: {normalize_obs: scale}
optim:
  sgd: {lr: 0.7}
  adamw: {lr: 0.5}
  lamb: {lr: 0.3}
# Few controllers survive a long lag, so the search is finer. It keeps every direction, since the
# best few would mostly be those that drew a short one.
with_latency:
  steps: 20_000_000
  algo: {top: null, sigma: 0.12}
  optim:
    sgd: {lr: 0.25}
    adamw: {lr: 0.1}
    lamb: {lr: 0.1}
