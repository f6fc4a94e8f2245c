"""Writes docs/config.md from the config classes. A test keeps the two in step."""

from collections.abc import Iterator
from pathlib import Path

from rlrun.config.algo import built_in_algorithms
from rlrun.config.keys import spell
from rlrun.config.latency import ActionLinkConfig, LinkConfig, ObsLinkConfig, SensorConfig
from rlrun.config.schema import GROUP_TAGS, CheckpointConfig, Config, EvalConfig, group_options
from rlrun.config.section import Section

PAGE = Path(__file__).parents[1] / "docs/config.md"

_INTRODUCTION = """\
# Config reference

Generated from `rlrun/config` by `python -m scripts.config_reference`. These are the defaults with
`recipe=none`; `rlrun train --cfg job` shows the values that your overrides give.
[Training](training.md) explains recipes and config files.
"""


def _table(title: str, prefix: str, section: type[Section], skip: tuple[str, ...] = ()) -> str:
    rows = [
        f"| `{prefix}{name}` | `{_default(section, name)}` | {field.description} |"
        for name, field in section.model_fields.items()
        if field.description and name not in skip
    ]
    table = "\n".join(["| key | default | meaning |", "| --- | --- | --- |", *rows]) if rows else ""
    return "\n\n".join(filter(None, [title, table])) + "\n"


def _default(section: type[Section], name: str) -> str:
    if name == "lr":
        optimizer = section.model_fields["name"].default
        return ", ".join(
            f"{algo.default_rates[optimizer]:g} ({algo.model_fields['name'].default})"
            for algo in built_in_algorithms()
        )
    return spell(section.model_fields[name].default) or "(required)"


def _parts() -> Iterator[str]:
    yield _INTRODUCTION
    yield _table("## The run", "", Config)
    yield _table("## Evaluation", "eval.", EvalConfig)
    yield _table("## Checkpoints", "checkpoint.", CheckpointConfig)
    shared = tuple(LinkConfig.model_fields)
    yield _table(
        "## Latency\n\nLINK is `obs`, `action` or `sensors.NAME`.", "latency.LINK.", LinkConfig
    )
    yield _table("Observations and sensors also have:", "latency.obs.", ObsLinkConfig, shared)
    yield _table("Actions also have:", "latency.action.", ActionLinkConfig, shared)
    yield _table(f"{SensorConfig.__doc__}", "latency.sensors.NAME.", SensorConfig)
    for group in GROUP_TAGS:
        for name, section in group_options(group).items():
            title = f"env, of the kind {name}" if group == "env" else f"{group}={name}"
            yield _table(f"## {title}\n\n{section.__doc__}", f"{group}.", section)


def reference() -> str:
    return "\n".join(_parts())


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
