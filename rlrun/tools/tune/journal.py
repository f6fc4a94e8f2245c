"""Stores a search's Optuna study in a journal file."""

import ast
import json
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from rlrun.config.keys import with_values
from rlrun.config.schema import Config
from rlrun.config.upgrade import upgraded_request
from rlrun.errors import UsageError
from rlrun.launch.jobs import JOURNAL, identity
from rlrun.runs.lines import read_lines, write_lines
from rlrun.tools.tune.objective import Objective
from rlrun.tools.tune.space import Space


class _NoLock:
    """Optuna's own lock file outlives a kill. The folder's lock already keeps others out."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def describe_search(first: Config, space: Space, objective: Objective) -> str:
    """A description that is equal for equal searches. `first` is one config from the space."""
    return repr((identity(first.plain()), sorted(space.distributions.items()), objective))


def open_study(folder: Path, objective: Objective, request: str) -> optuna.Study:
    """`request` describes the search, so that another one cannot be mixed into this folder's."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    journal = folder / JOURNAL
    _normalize_lines(journal)
    study = optuna.create_study(
        storage=JournalStorage(JournalFileBackend(str(journal), _NoLock())),  # type: ignore[arg-type]
        study_name="rlrun",
        direction=objective.direction,
        pruner=optuna.pruners.MedianPruner(n_startup_trials=5, n_warmup_steps=4),
        load_if_exists=True,
    )
    if _upgraded(study.user_attrs.get("request", request)) != request:
        raise UsageError(
            f"{folder} holds a search with other settings. Choose another hydra.sweep.dir."
        )
    study.set_user_attr("request", request)
    return study


def _normalize_lines(journal: Path) -> None:
    """Optuna reads only whole lines of JSON, with nothing before or between them."""
    lines = read_lines(journal)
    # Trials are numbered by their order here, so skipping a line could mix them up.
    if broken := [line.number for line in lines if line.record is None]:
        raise UsageError(
            f"Line {broken[0]} of {journal} is damaged. Repair it, or delete it and all that "
            "follows to go on from there."
        )
    write_lines(journal, lines)


def _upgraded(request: str) -> str:
    """A stored description as `describe_search` would write it today."""
    # Only the config in it can be out of date, and that is the tuple's first string.
    nodes = ast.walk(ast.parse(request))
    stored = next(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    current = identity(upgraded_request(with_values({}, json.loads(stored))))
    return request.replace(repr(stored), repr(current), 1)
