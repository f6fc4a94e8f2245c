defaults:
  - /rlrun_policy_gru@_here_
