"""Puts Gymnasium environments behind the contract."""

from collections import deque
from typing import Any

import numpy as np
import torch

from rlrun.errors import RunError
from rlrun.sim.contract import Batch
from rlrun.sim.exchange import Exchange
from rlrun.sim.gym_group import GymGroup, GymSetup
from rlrun.sim.gym_pool import GymPool
from rlrun.sim.gym_source import GymSource
from rlrun.sim.host import HostEnv

LONGEST_REPLAY = 20_000

# A batch that steps faster than this loses more to waking workers than it gains from them.
_SECONDS_WORTH_WORKERS = 300e-6


class GymEnv(HostEnv):
    """An env cannot be copied reliably, so its saved state is its episode's seed and actions."""

    def __init__(self, source: GymSource, batch: Batch) -> None:
        spec = source.spec
        factory = source.rendering_factory() if batch.renders else source.factory
        setup = GymSetup(
            factory, spec.observations, spec.actions, batch.size, batch.autoreset, batch.factors
        )
        self._group: GymGroup | GymPool
        if workers := _worker_count(source, batch):
            self._group = GymPool(setup, workers, source.config.timeout)
            exchange = self._group.exchange
        else:
            exchange = Exchange(spec.observations, spec.actions, batch.size)
            self._group = GymGroup(setup, range(batch.size), exchange)
        super().__init__(spec, batch, exchange)
        self._played: deque[list[bytes]] = deque(maxlen=LONGEST_REPLAY)
        self._lost: str | None = None

    def start_episodes(self) -> None:
        self._played.clear()
        self._group.reset()

    def step_active(self) -> None:
        if self.batch.autoreset:
            self._played.append([leaf.tobytes() for leaf in self.exchange.actions])
            if len(self._played) % 256 == 0:
                self._forget_finished_episodes(keep=1)
        self._group.step()

    def render(self) -> np.ndarray | None:
        return self._group.render()

    def close(self) -> None:
        self._group.close()

    def lost_state(self) -> str | None:
        return self._lost

    def get_extra_state(self) -> dict[str, Any]:
        if not self.batch.autoreset:
            return {}  # such episodes never outlast an iteration
        self._forget_finished_episodes()
        exchange = self.exchange
        played = [
            np.frombuffer(b"".join(step[index] for step in self._played), leaf.dtype).reshape(
                -1, *leaf.shape
            )
            for index, leaf in enumerate(exchange.actions)
        ]
        arrays = {
            "counters": [exchange.seeds, exchange.episodes, exchange.ages, exchange.returns],
            "observations": exchange.observations,
            "actions": played,
        }
        return {key: [torch.from_numpy(a.copy()) for a in group] for key, group in arrays.items()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if state:
            arrays = {key: [tensor.numpy() for tensor in group] for key, group in state.items()}
            self._lost = self._replay(**arrays)

    def _forget_finished_episodes(self, keep: int = 0) -> None:
        for _ in range(len(self._played) - int(self.exchange.ages.max()) - keep):
            self._played.popleft()

    def _replay(
        self, counters: list[np.ndarray], observations: list[np.ndarray], actions: list[np.ndarray]
    ) -> str | None:
        exchange = self.exchange
        present = (exchange.seeds, exchange.episodes, exchange.ages, exchange.returns)
        for array, saved in zip(present, counters, strict=True):
            array[:] = saved
        exchange.active[:] = True
        if exchange.ages.max() > len(actions[0]):
            return f"an episode was too long to replay (over {LONGEST_REPLAY:,} steps)"
        try:
            self._group.replay(actions)
        except RunError as error:
            return f"replaying its episodes failed ({error})"
        self._played.extend(
            [leaf.tobytes() for leaf in step] for step in zip(*actions, strict=True)
        )
        pairs = zip((*present, *exchange.observations), (*counters, *observations), strict=True)
        if not all(np.array_equal(replayed, saved) for replayed, saved in pairs):
            return "the environment did not repeat its episodes from their seeds and actions"
        return None


def _worker_count(source: GymSource, batch: Batch) -> int:
    if isinstance(source.config.workers, int):
        return min(source.config.workers, batch.size)
    most = min(batch.cores, batch.size)
    is_worth_it = most > 1 and batch.size * source.seconds_per_step > _SECONDS_WORTH_WORKERS
    return most if is_worth_it else 0
