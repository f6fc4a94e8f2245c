defaults:
  - /rlrun_env_mujoco@_here_
  - _self_
  # For ARS too: at a constant rate, it keeps leaving good gaits.
  - override /schedule@_global_.schedule: cosine

name: half_cheetah
id: HalfCheetah-v5
