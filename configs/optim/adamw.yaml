defaults:
  - /rlrun_optim_adamw@_here_
