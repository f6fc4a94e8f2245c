defaults:
  - /rlrun_env_task@_here_
  - _self_

name: acrobot
target: rlrun.envs.acrobot:Acrobot
