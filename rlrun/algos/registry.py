"""The algorithm behind each value of `algo.name`."""

from rlrun.algos.ars import ArsTrainer
from rlrun.algos.contract import Algorithm
from rlrun.algos.ppo import PpoTrainer

ALGORITHMS: dict[str, type[Algorithm]] = {"ppo": PpoTrainer, "ars": ArsTrainer}
