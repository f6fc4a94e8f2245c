defaults:
  - /rlrun_algo_custom@_here_
