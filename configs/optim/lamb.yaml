defaults:
  - /rlrun_optim_lamb@_here_
