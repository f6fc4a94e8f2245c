defaults:
  - /rlrun_optim_sgd@_here_
