"""`rlrun tune`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rlrun.cli.common import quoted, stoppable
from rlrun.core import formats
from rlrun.core.imports import require
from rlrun.errors import RunError, Stopped
from rlrun.terminal.console import say, show_table

if TYPE_CHECKING:
    from rlrun.tools.tune.search import Search
    from rlrun.tools.tune.winner import Finalist


def tune(
    context: typer.Context,
    trials: Annotated[int, typer.Option(min=1, help="In all, with those of earlier calls.")] = 30,
    time_to: Annotated[
        float | None, typer.Option(help="Minimize the training time to this value of eval.metric.")
    ] = None,
    finalists: Annotated[int, typer.Option(min=1, help="Best trials to score again.")] = 3,
    seeds: Annotated[int, typer.Option(min=1, help="Fresh seeds for each finalist.")] = 3,
) -> None:
    """Search hyperparameters.

    Takes the overrides that train does, and ranges such as
    'optim.lr=tag(log,interval(1e-4,1e-2))' or 'algo.epochs=choice(4,8)'.
    """
    require("tune", "optuna")
    with stoppable():
        from rlrun.launch.command_line import CommandLine
        from rlrun.launch.preload import start_job_server

        command = CommandLine.parse(context.args)
        if command.is_query:
            command.answer()
            return
        if time_to is not None:
            is_return = (command.composed.eval.metric, command.composed.eval.goal) == (
                "return",
                "max",
            )
            goal = f"stop_at_{'return' if is_return else 'metric'}={time_to}"
            command = CommandLine.parse([*context.args, goal])
        start_job_server()

        from rlrun.tools.tune.setup import open_search

        with open_search(command, time_to) as search:
            say(f"Searching {', '.join(search.space.distributions)} in {search.folder}")
            try:
                _show(search, _search(search, trials, finalists, seeds))
            except Stopped:
                again = quoted(f"hydra.sweep.dir={search.folder}")
                say(f"Stopped and saved. To go on, repeat the command with {again}")
                raise


def _search(search: "Search", trials: int, finalists: int, seeds: int) -> list["Finalist"]:
    from rlrun.launch.sweep import run_locally
    from rlrun.terminal.progress import open_sweep_display
    from rlrun.tools.tune.winner import choose_finalists, ranked

    with open_sweep_display(search.trials_left(trials)) as display:
        search.run(trials, display)
    chosen = choose_finalists(search, finalists, seeds)
    jobs = [job for finalist in chosen for job in finalist.jobs if job.has_work]
    say(f"Scoring the best {len(chosen)} on {seeds} fresh seeds each")
    with open_sweep_display(len(jobs)) as display:
        run_locally(jobs, display, {})
    return ranked(chosen)


def _show(search: "Search", finalists: list["Finalist"]) -> None:
    from rlrun.tools.tune.objective import MISSED
    from rlrun.tools.tune.winner import WINNER, write_winner

    if not finalists:
        raise RunError("No trial finished, so there is no winner. The lines above give the causes.")

    def shown(value: float | None) -> str:
        is_miss = search.objective.target is not None and (value or 0) >= MISSED
        return "missed" if is_miss else formats.score(value)

    rows = [
        [
            " ".join(search.space.overrides(each.trial.params)[len(search.space.fixed) :]),
            str(each.trial.number),
            shown(each.trial.value),
            ", ".join(map(shown, each.values)),
        ]
        for each in finalists
    ]
    show_table(["settings", "trial", search.objective.name, "on fresh seeds"], rows)
    if all(shown(value) == "missed" for each in finalists for value in each.values):
        raise RunError(
            f"No setting reached {search.objective.target:g}. Raise steps, or aim lower."
        )
    path = write_winner(finalists[0], search.folder)
    say(f"The first is the winner, saved as {path}\nNext:")
    say(f"  rlrun train -cd {quoted(search.folder)} -cn {WINNER}")
