defaults:
  - /rlrun_env_task@_here_
  - _self_

name: swimmer
target: rlrun.envs.locomotion:Swimmer
