defaults:
  - /rlrun_env_task@_here_
  - _self_

name: humanoid
target: rlrun.envs.locomotion:Humanoid
