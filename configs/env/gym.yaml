defaults:
  - /rlrun_env_gym@_here_
