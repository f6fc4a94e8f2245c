defaults:
  - /rlrun_env_task@_here_
  - _self_
  # For ARS too: a linear controller takes about ten steps longer.
  - override /policy@_global_.policy: mlp
  - override /optim@_global_.optim: adamw
  - override /schedule@_global_.schedule: cosine

name: acrobot
target: rlrun.envs.acrobot:Acrobot
