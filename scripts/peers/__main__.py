"""`python -m scripts.peers MODULE:FUNCTION JOB_JSON` prints the result as its last line."""

import json
import os
import pkgutil
import sys

from scripts.peers.job import Job

job = Job(**json.loads(sys.argv[2]))
if sys.argv[1].startswith("jax_"):  # XLA sizes its thread pool by the cores that it may run on
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: job.threads])
    os.environ["JAX_PLATFORMS"] = job.device
print(json.dumps(pkgutil.resolve_name(f"scripts.peers.{sys.argv[1]}")(job)))
