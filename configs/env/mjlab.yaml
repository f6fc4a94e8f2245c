defaults:
  - /rlrun_env_mjlab@_here_
