# A quarter of an episode shows a gait. Whole ones then pick a policy that does not fall over.
choose: {schedule: cosine}
steps: 7_000_000
algo:
  name: ars
  directions: 32
  top: 16
  sigma: 0.03
  horizon: 250
optim:
  sgd: {lr: 0.02}
