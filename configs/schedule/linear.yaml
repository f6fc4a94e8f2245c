defaults:
  - /rlrun_schedule_linear@_here_
