defaults:
  - /rlrun_policy_linear@_here_
