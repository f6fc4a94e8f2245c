defaults:
  - /rlrun_policy_mlp@_here_
