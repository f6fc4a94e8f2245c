"""Turns a command into a search, after checking that its space can be trained."""

import contextlib
from collections.abc import Iterator

from rlrun.config.compose import task_values
from rlrun.errors import UsageError
from rlrun.launch.command import Command
from rlrun.launch.grid import Configs, sweep_folder, task_overrides
from rlrun.launch.jobs import Job, identity
from rlrun.launch.sweep import check_jobs
from rlrun.runs.folder import Run
from rlrun.tune.objective import Objective
from rlrun.tune.search import Search, open_study
from rlrun.tune.space import space_of


@contextlib.contextmanager
def open_search(command: Command, objective: Objective) -> Iterator[Search]:
    if command.needs_launcher:
        raise UsageError("rlrun tune runs on this machine, so it takes no hydra/launcher.")
    folder, configs, overrides = sweep_folder(command), Configs(command), task_overrides(command)
    space = space_of(overrides, task_values(command.composed))
    corners = [configs.config(space.overrides(values)) for values in space.extremes()]
    check_jobs([Job(folder / "trials" / "first", corners[0])])
    request = repr((identity(corners[0].plain()), sorted(space.distributions.items()), objective))
    with Run(folder).locked():
        study = open_study(folder, objective, request)
        yield Search(study, space, objective, folder, corners[0].seed, configs.config)
