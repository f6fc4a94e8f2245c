"""Opens a simulator for a run, and refuses one whose policy could not be delivered as scored."""

from collections.abc import Callable

from rlrun.config.schema import Config
from rlrun.errors import UsageError
from rlrun.sim.contract import Simulator
from rlrun.sim.gym.unsaved import explain_unsaved
from rlrun.sim.simulator import open_simulator, take_in


def open_for_training(
    config: Config, is_started: bool, note: Callable[[str], None]
) -> tuple[Config, Simulator]:
    """A run that has begun keeps its env, even one that a new run would be refused for."""
    if is_started:
        return config, open_for_trained(config, note)
    config, simulator, review = take_in(config)
    if review.refusals:
        raise UsageError("\n".join(review.refusals))
    for message in review.notes:
        note(message)
    return config, simulator


def open_for_trained(config: Config, note: Callable[[str], None]) -> Simulator:
    simulator = open_simulator(config.env)
    if unsaved := simulator.review().unsaved:
        note(explain_unsaved(unsaved))
    return simulator
