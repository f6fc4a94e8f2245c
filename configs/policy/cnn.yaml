defaults:
  - /rlrun_policy_cnn@_here_
