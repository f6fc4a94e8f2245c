defaults:
  - /rlrun_env_gym@_here_
  - _self_

name: lunar_lander
id: LunarLander-v3
