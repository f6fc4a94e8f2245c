"""Runs a study's trials in parallel. Its journal and its runs both survive a kill."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial, Trial, TrialState

from rlrun.config.schema import Config
from rlrun.core.display import Status, SweepDisplay
from rlrun.core.seeds import derive_seed
from rlrun.errors import UsageError
from rlrun.launch.jobs import TRIALS, Job
from rlrun.launch.pool import Pool
from rlrun.launch.worker import Outcome
from rlrun.tools.tune.objective import Objective
from rlrun.tools.tune.space import Space

_STAGES = 10  # a trial is compared with the others at each tenth of its steps


@dataclass
class Search:
    study: optuna.Study
    space: Space
    objective: Objective
    folder: Path
    seed: int
    make_config: Callable[[list[str]], Config]

    def trials_left(self, trials: int) -> int:
        states = [trial.state for trial in self.study.get_trials(deepcopy=False)]
        return max(0, trials - len(states)) + states.count(TrialState.RUNNING)

    def run(self, trials: int, display: SweepDisplay) -> None:
        """Go on until the study has `trials` trials, first with those that a kill cut short."""
        cut_short = self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING])
        waiting = [Trial(self.study, frozen._trial_id) for frozen in cut_short]
        asked = len(self.study.get_trials(deepcopy=False))
        running: dict[Path, Trial] = {}
        pruned: set[Path] = set()
        with Pool() as pool:
            job = None
            while pool.is_busy or (not pool.is_stopping and (waiting or asked < trials)):
                while (waiting or asked < trials) and pool.has_room(job):
                    if not waiting:
                        waiting.append(self._ask(asked))
                        asked += 1
                    trial = waiting.pop(0)
                    if job := self._job(trial, display):
                        running[job.folder] = trial
                        pool.start(job)
                for source, event in pool.events() if pool.is_busy else ():
                    trial = running[source.folder]
                    if isinstance(event, Outcome):
                        status = self._tell(trial, source, event, source.folder in pruned)
                        display.ended(source.folder, status, event.problem)
                    elif isinstance(event, Status):
                        display.status(source.folder, event)
                        if source.folder not in pruned and self._should_prune(trial, event):
                            pruned.add(source.folder)
                            pool.stop(source)
                    elif source.folder not in pruned:
                        display.note(f"{source.folder.name}: {event}")

    def best_trials(self, count: int) -> list[FrozenTrial]:
        complete = self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        distinct: dict[str, FrozenTrial] = {}
        for trial in sorted(complete, key=lambda trial: self.objective.sort_key(trial.value or 0)):
            distinct.setdefault(repr(trial.params), trial)
        return list(distinct.values())[:count]

    def _ask(self, number: int) -> Trial:
        # Seeded per trial, so that a restarted search does not draw its first trials again.
        seed = derive_seed(self.seed, "sampler", number) % 2**32
        with warnings.catch_warnings(action="ignore"):  # some versions call the option experimental
            self.study.sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        return self.study.ask()

    def _job(self, trial: Trial, display: SweepDisplay) -> Job | None:
        folder = self.folder / TRIALS / f"{trial.number:03d}"
        try:
            overrides = self.space.overrides(self.space.draw(trial))
            return Job(folder, self.make_config([*overrides, f"seed={self.seed + trial.number}"]))
        except UsageError as error:  # values that are each allowed, but not together
            self.study.tell(trial, state=TrialState.FAIL)
            display.ended(folder, "failed", str(error))
            return None

    def _should_prune(self, trial: Trial, status: Status) -> bool:
        if (
            status.eval_return is None
            or status.step != status.eval_step
            or status.step >= status.total
        ):
            return False
        with warnings.catch_warnings(action="ignore"):  # a stage may be evaluated twice
            sign = 1 if self.objective.direction == "maximize" else -1
            trial.report(sign * status.eval_merit, _STAGES * status.step // status.total)
        return trial.should_prune()

    def _tell(self, trial: Trial, job: Job, outcome: Outcome, was_pruned: bool) -> str:
        """Records how a trial ended. An interrupted one stays open, for the next command."""
        status = outcome.status
        if status == "finished":
            self.study.tell(trial, self.objective.of(job.run))
        elif was_pruned:
            status = "pruned"
            self.study.tell(trial, state=TrialState.PRUNED)
        elif status == "failed":
            self.study.tell(trial, state=TrialState.FAIL)
        return status
