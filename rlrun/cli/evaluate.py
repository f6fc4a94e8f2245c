"""`rlrun eval`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from rlrun.cli.common import (
    CheckpointsOption,
    JsonOption,
    RunsArgument,
    keeping_stdout_clean,
    print_json,
    runs_and_overrides,
    writing,
)
from rlrun.core import formats
from rlrun.errors import UsageError
from rlrun.terminal.console import say, show_table, warn

Result = dict[str, Any]


def evaluate(
    arguments: RunsArgument,
    episodes: Annotated[int | None, typer.Option(min=1, help="By default the run's own.")] = None,
    checkpoint: CheckpointsOption = None,
    video: Annotated[Path | None, typer.Option(help="Film one episode, as .mp4 or .gif.")] = None,
    selection_seeds: Annotated[
        bool, typer.Option("--selection-seeds", help="Play the episodes behind eval/return.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Score one policy or several, under their training conditions or under the overrides."""
    runs, overrides = runs_and_overrides(arguments)
    overrides += [f"eval.episodes={episodes}"] if episodes else []
    with keeping_stdout_clean():
        from rlrun.rollout.video import check_video_path, film_to_file
        from rlrun.runs.checkpoints import ALL, checkpoint_names
        from rlrun.sim.gym.live import closing_live_envs
        from rlrun.sim.mujoco.headless import choose_offscreen_renderer
        from rlrun.tools.trained import open_trained

        wanted = [(run, name) for run in runs for name in checkpoint_names(run, checkpoint or [])]
        is_comparison = len(wanted) > 1 or ALL in (checkpoint or [])
        if video:
            if is_comparison:
                raise UsageError(f"--video {video} films one policy. Name one run and checkpoint.")
            check_video_path(video)
            choose_offscreen_renderer()
        results: list[Result] = []
        with closing_live_envs():
            for run, name in wanted:
                with open_trained(run, name, overrides, warn) as trained:
                    if video:
                        with writing(video):
                            film_to_file(trained.policy, trained.simulator, trained.config, video)
                    score = trained.score("selection" if selection_seeds else "fresh")
                for note in score.notes:
                    warn(note)
                origin = {"checkpoint": str(trained.checkpoint), "step": trained.step}
                results.append(score.plain() | origin)
                if len(results) == 1:  # so that all meet the same episodes
                    overrides += [
                        f"seed={trained.config.seed}",
                        f"eval.episodes={len(score.returns)}",
                    ]

    if as_json:
        print_json({"results": results} if is_comparison else results[0])
    elif is_comparison:
        _compare(results)
    else:
        _show(results[0])
    if video and not as_json:
        say(f"Video: {video}")


def _show(result: Result) -> None:
    mean, std, low, high = (
        formats.score(result[f"return_{name}"]) for name in ("mean", "std", "min", "max")
    )
    manner = ", sampling its actions" if result["sampled"] else ""
    say(f"{result['checkpoint']} (step {result['step']:,}{manner})")
    say(f"Return {mean} ± {std} over {result['episodes']} episodes, from {low} to {high}.")
    success = f", and {result['success_rate']:.0%} succeed" if "success_rate" in result else ""
    say(
        f"Episodes last {result['length_mean']:,.1f} steps on average. "
        f"{result['terminated_rate']:.0%} terminate{success}."
    )
    if result["metrics"]:
        say()
        show_table(["", "mean"], [[tag, formats.score(x)] for tag, x in result["metrics"].items()])


def _compare(results: Sequence[Result]) -> None:
    rates = [key for key in ("success_rate", "terminated_rate") if any(key in x for x in results)]
    rows = [
        [
            f"{number}: {each['checkpoint']}{' (sampling)' * each['sampled']}",
            f"{each['step']:,}",
            *(formats.score(each[key]) for key in ("return_mean", "return_std", "length_mean")),
            *(f"{each.get(key, 0):.0%}" for key in rates),
        ]
        for number, each in enumerate(results, 1)
    ]
    titles = [key.removesuffix("_rate") for key in rates]
    show_table(["checkpoint", "step", "return", "std", "length", *titles], rows)
    if tags := dict.fromkeys(tag for each in results for tag in each["metrics"]):
        say()
        show_table(
            ["", *(str(number) for number in range(1, len(results) + 1))],
            [[tag, *(formats.score(each["metrics"].get(tag)) for each in results)] for tag in tags],
        )
