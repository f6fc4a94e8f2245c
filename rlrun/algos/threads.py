"""How many threads are worth waking inside each operator of a step."""

from rlrun.config.env import TaskConfig
from rlrun.config.schema import Config
from rlrun.policy import Policy

_MULTIPLICATIONS_PER_THREAD = 750_000
_ROWS_PER_THREAD = 1024
_FEWEST_EAGER_SHARES = 40  # of those multiplications, before eager code gets any threads


def threads_for(config: Config, policy: Policy, rows: int, slowness: int = 1) -> int:
    """For a step that takes `rows` through the policy, `slowness` times slower than BLAS would."""
    by_work = slowness * rows * policy.multiplications // _MULTIPLICATIONS_PER_THREAD
    if not (config.compile and isinstance(config.env, TaskConfig)):
        # Eager operators gain little, and idle threads spin on the cores that a simulator needs.
        return by_work if by_work >= _FEWEST_EAGER_SHARES else 1
    return max(1, by_work, rows // _ROWS_PER_THREAD)
