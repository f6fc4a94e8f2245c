defaults:
  - /rlrun_env_task@_here_
  - _self_

name: ant
target: rlrun.envs.locomotion:Ant
