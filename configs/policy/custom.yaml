defaults:
  - /rlrun_policy_custom@_here_
