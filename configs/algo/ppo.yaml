defaults:
  - /rlrun_algo_ppo@_here_
