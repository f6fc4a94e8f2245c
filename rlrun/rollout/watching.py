"""Plays one episode of a policy, and lets the caller look at the env as it goes."""

import contextlib
import math
from collections.abc import Callable

from rlrun.config.schema import Config
from rlrun.core.noise import Noise
from rlrun.core.observations import Observations
from rlrun.policy import Policy
from rlrun.rollout.evaluation import EvaluationSettings, Evaluator
from rlrun.rollout.score import Score
from rlrun.sim.contract import Env, Simulator, Spec, Transition, Wrapper

_DEFAULT_STEPS_PER_SECOND = 30
_MOST_FRAMES_PER_SECOND = 50


def pace(spec: Spec) -> tuple[int, float]:
    """The steps per frame, and the frames per second that play them in real time."""
    steps_per_second = (
        1 / spec.dt if spec.dt else spec.frames_per_second or _DEFAULT_STEPS_PER_SECOND
    )
    stride = math.ceil(round(steps_per_second / _MOST_FRAMES_PER_SECOND, 6))
    return stride, steps_per_second / stride


def watch_episode(
    policy: Policy, simulator: Simulator, config: Config, look: Callable[[Env], None]
) -> Score:
    """Calls `look` for each frame."""
    evaluator = Evaluator(
        policy,
        simulator,
        [config.conditions],
        EvaluationSettings.of(config, cores=1)._replace(episodes=1),
        film=lambda env: _Watched(env, look),
    )
    with contextlib.closing(evaluator):
        return evaluator.scores("fresh")[0]


class _Watched(Wrapper):
    def __init__(self, inner: Env, look: Callable[[Env], None]) -> None:
        super().__init__(inner)
        self._stride, self._look = pace(inner.spec)[0], look
        self._steps, self._has_ended = 0, False

    def reset(self, noise: Noise) -> Observations:
        obs = self.inner.reset(noise)
        self._look(self.inner)
        return obs

    def receive(self, noise: Noise) -> Transition:
        step = self.inner.receive(noise)
        self._steps += 1
        if not self._has_ended:
            self._has_ended = bool(step.done[0])
            if self._steps % self._stride == 0 or self._has_ended:
                self._look(self.inner)
        return step
