"""Turns a command into a search, after checking that its space can be trained."""

import contextlib
from collections.abc import Iterator

from rlrun.config.compose import task_values
from rlrun.config.criterion import Criterion
from rlrun.errors import UsageError
from rlrun.launch.command_line import CommandLine
from rlrun.launch.configs import Configs
from rlrun.launch.grid import sweep_folder, task_overrides
from rlrun.launch.jobs import TRIALS, Job
from rlrun.launch.sweep import check_jobs
from rlrun.runs.folder import Run
from rlrun.tools.tune.journal import describe_search, open_study
from rlrun.tools.tune.objective import Objective
from rlrun.tools.tune.search import Search
from rlrun.tools.tune.space import space_of


@contextlib.contextmanager
def open_search(command: CommandLine, time_to: float | None) -> Iterator[Search]:
    if command.needs_launcher:
        raise UsageError("rlrun tune runs on this machine, so it takes no hydra/launcher.")
    folder, configs, overrides = sweep_folder(command), Configs(command), task_overrides(command)
    space = space_of(overrides, task_values(command.composed))
    corners = [configs.config(space.overrides(values)) for values in space.extremes()]
    check_jobs([Job(folder / TRIALS / "first", corners[0])])
    objective = Objective(time_to, Criterion.of(corners[0]))
    request = describe_search(corners[0], space, objective)
    with Run(folder).locked():
        study = open_study(folder, objective, request)
        yield Search(study, space, objective, folder, corners[0].seed, configs.config)
