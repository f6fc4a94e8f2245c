"""The act, simulate, record loop, in the shape that each kind of simulator needs."""

from collections.abc import Callable

from rlrun.engine import Step
from rlrun.noise import Noise
from rlrun.rollout.watchdog import Watchdog
from rlrun.sim.contract import Env


class Stepper:
    """Makes one engine step of `act` and `record`, and draws on `noise` one row at a time.

    A torch task is simulated inside `record`. An external simulator runs between the two, so
    there the engine's step is one step's `record` and the next one's `act`.
    """

    def __init__(
        self,
        env: Env,
        noise: Noise,
        watchdog: Watchdog,
        act: Callable[[], None],
        record: Callable[[], None],
    ) -> None:
        self._env, self._noise, self._watchdog = env, noise, watchdog
        self._act, self._record = act, record
        self.step = Step(self._record_then_act if env.is_external else self._act_then_record)

    def run(self, steps: int) -> None:
        if not self._env.is_external:
            self.step.run(steps)
            return
        simulate, run = self._env.simulate, self.step.run
        # Such a simulator makes the host wait anyway, and a NaN must never reach it.
        check = self._watchdog.check
        check()
        self._act()
        for _ in range(steps - 1):
            simulate()
            run(1)
            check()
        simulate()
        self._record()
        self._noise.advance()

    def _act_then_record(self) -> None:
        self._act()
        self._record()
        self._noise.advance()

    def _record_then_act(self) -> None:
        self._record()
        self._noise.advance()
        self._act()
