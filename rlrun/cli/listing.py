"""`rlrun list`."""

from typing import Any

from rlrun.terminal.console import say, show_table

_GENERAL_ENVS = {
    "gym": "any Gymnasium environment: env.id=ID",
    "task": "your own torch or MuJoCo task: env.target=module:Class",
    "mjlab": "an mjlab task: env.id=ID",
}


def list_choices() -> None:
    """Show the algorithms, environments and recipes."""
    from rlrun.config.catalogue import packaged_options
    from rlrun.config.schema import group_options

    for group in ("algo", "policy", "optim", "schedule"):
        options = group_options(group).items()
        show_table([f"{group}=", ""], [[name, kind.__doc__ or ""] for name, kind in options], 2)
        say()
    recipes, rows = packaged_options("recipe"), []
    for name, values in packaged_options("env").items():
        source = _GENERAL_ENVS.get(name) or values.get("id") or _class_of(values)
        own = [recipe for algo in group_options("algo") if (recipe := f"{algo}_{name}") in recipes]
        marked = [recipe + " (untuned)" * bool(recipes[recipe].get("untuned")) for recipe in own]
        rows.append([name, source, ", ".join(marked)])
    rows.sort(key=lambda row: row[0] in _GENERAL_ENVS)
    show_table(["env=", "", "recipes, which apply by themselves"], rows, text_columns=3)
    say(f"\nReady sweeps, for +experiment=NAME: {', '.join(packaged_options('experiment'))}")


def _class_of(values: dict[str, Any]) -> str:
    """An env that also sets its latency has its own keys under `env`."""
    return values.get("env", values)["target"].removeprefix("rlrun.envs.")
