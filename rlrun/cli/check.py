"""`rlrun check`."""

from typing import TYPE_CHECKING

import typer

from rlrun.cli.common import JsonOption, keeping_stdout_clean, print_json
from rlrun.core import formats
from rlrun.terminal.console import say, show_table

if TYPE_CHECKING:
    from rlrun.tools.check.check import CheckResult

_MOST_ROWS = 30


def check(context: typer.Context, as_json: JsonOption = False) -> None:
    """Test an environment with random actions. Takes the overrides that train does."""
    with keeping_stdout_clean():
        from rlrun.launch.command_line import CommandLine
        from rlrun.launch.single import single_config

        config = single_config(CommandLine.parse(context.args))

        from rlrun.tools.check.check import check_env

        result = check_env(config)
    spec = result.spec
    if as_json:
        spaces = {"observation_space": str(spec.observations), "action_space": str(spec.actions)}
        facts = {"dt": spec.dt, "max_steps": spec.max_steps, "parameters": spec.parameters}
        print_json(
            spaces | facts | {key: value for key, value in vars(result).items() if key != "spec"}
        )
    else:
        _show(result)
    if result.problems:
        raise typer.Exit(1)


def _show(result: "CheckResult") -> None:
    spec = result.spec
    say(f"Observations    {spec.observations}")
    mask = f", masked by its {spec.actions.mask}" if spec.actions.mask else ""
    say(f"Actions         {spec.actions}{mask}")
    say(f"Control period  {f'{spec.dt * 1000:g} ms' if spec.dt else 'unknown (env.dt sets it)'}")
    say(f"Time limit      {f'{spec.max_steps:,} steps' if spec.max_steps else 'none known'}")
    say(f"Can randomize   {', '.join(spec.parameters) or 'nothing'}")
    if result.scales:
        speed = formats.count(result.steps_per_second)
        say(f"Speed           {speed} steps/s with {result.envs} envs, not compiled")
        length = f", {result.mean_length:,.1f} steps on average" if result.mean_length else ""
        say(f"Episodes        {result.episodes:,} ended ({result.terminated:,} terminated){length}")
        say(f"Reports         {', '.join(result.reported) or 'nothing but its reward'}")
        say(f"Deterministic   {'yes' if result.is_deterministic else 'no'}\n")
        rows = [
            [name, *map(formats.score, scale.values())] for name, scale in result.scales.items()
        ]
        if len(rows) > _MOST_ROWS:
            rows[_MOST_ROWS - 2 : -1] = [[f"{len(rows) - _MOST_ROWS + 1} more, in --json"]]
        show_table(["", "min", "max", "mean", "std"], rows)
    say()
    for label, messages in (("Warning", result.warnings), ("Problem", result.problems)):
        for message in messages:
            say(f"{label}: {message}")
    if not result.problems:
        say("No non-finite values or errors were found.")
