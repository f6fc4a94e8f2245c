defaults:
  - /rlrun_algo_ars@_here_
  - override /policy@_global_.policy: linear
  - override /optim@_global_.optim: sgd
  - override /schedule@_global_.schedule: constant
