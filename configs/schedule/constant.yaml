defaults:
  - /rlrun_schedule_constant@_here_
