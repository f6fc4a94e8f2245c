defaults:
  - /rlrun_env_mujoco@_here_
  - _self_

name: half_cheetah
id: HalfCheetah-v5
