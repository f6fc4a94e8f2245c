defaults:
  - /rlrun_schedule_cosine@_here_
