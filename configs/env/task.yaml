defaults:
  - /rlrun_env_task@_here_
