defaults:
  - /rlrun_env_mujoco@_here_
  - _self_

name: swimmer
id: Swimmer-v5
