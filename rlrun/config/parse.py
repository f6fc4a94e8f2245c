"""Turns plain values into a `Config`, or into a message with the key, the value and the fix."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from rlrun.config.combinations import check_combinations
from rlrun.config.keys import flatten, spell, with_values
from rlrun.config.latency import SensorConfig
from rlrun.config.schema import GROUP_TAGS, Config, group_options
from rlrun.errors import UsageError

_OPEN_SECTIONS = ("env.kwargs.", "randomize.", "latency.sensors.")


def parse_config(values: Mapping[str, Any]) -> Config:
    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        raise UsageError("\n".join(_explain(error, values))) from None
    check_combinations(config)
    return config


def changed(config: Config, values: Mapping[str, Any]) -> Config:
    """`config` with these dotted keys set, checked anew."""
    return parse_config(with_values(config.plain(), values))


def explain_unknown_key(key: str, values: Mapping[str, Any]) -> str:
    """Why `key` is not in the config `values`, and what the user may have meant."""
    group, _, option = key.partition(".")
    if option and key in values:
        return f"{key} is written with dots, which a file does not take. Nest it under `{group}:`."
    if group in GROUP_TAGS and isinstance(values.get(group), Mapping):
        chosen = values[group].get(GROUP_TAGS[group])
        owners = [
            name
            for name, section in group_options(group).items()
            if name != chosen and option in section.model_fields
        ]
        if owners:
            takes = " or ".join(f"{group}={owner}" for owner in owners)
            return (
                f"{key} has no effect with {group}={values[group].get('name', chosen)}. "
                f"Remove it, or choose {takes}."
            )
    known = [name for name in (*GROUP_TAGS, "recipe", *flatten(values)) if name != key]
    if option in known and group not in Config.model_fields:
        return (
            f"{key} is not a config key. If it comes from a file in a folder named {group}, "
            "make that file's first line: # @package _global_"
        )
    if key.startswith("latency.sensors."):
        sensor = ".".join(key.split(".")[:3])
        known = [f"{sensor}.{name}" for name in SensorConfig.model_fields]
    endings = {name: name.rpartition(".")[2] for name in known}
    closest = difflib.get_close_matches(key.rpartition(".")[2], set(endings.values()), n=1)
    guesses = [name for name, ending in endings.items() if ending in closest]
    if guesses:
        return f"{key} is not a config key. Did you mean {' or '.join(guesses[:2])}?"
    return f"{key} is not a config key. `rlrun train --cfg job` shows them all."


def explain_group_value(group: str, given: object = None) -> str:
    name = given if given and isinstance(given, str) else "NAME"
    return (
        f"{group} is chosen as a whole: write {group}={name} (`rlrun list` shows the names). "
        f"In a file, write `- override /{group}: {name}` under `defaults`."
    )


def is_open_key(key: str) -> bool:
    """Whether the user, not the schema, names the keys at this place."""
    return key.startswith(_OPEN_SECTIONS)


def _explain(error: ValidationError, values: Mapping[str, Any]) -> Iterator[str]:
    problems: dict[str, list[Any]] = {}
    for problem in error.errors():
        problems.setdefault(_key_of(problem["loc"], values), []).append(problem)
    for key, (first, *others) in problems.items():
        value = first["input"]
        if first["type"] == "extra_forbidden":
            leaves = flatten(value, f"{key}.") if isinstance(value, Mapping) else {}
            yield explain_unknown_key(next(iter(leaves), key), values)
        elif key in GROUP_TAGS:
            yield explain_group_value(key)
        else:
            wanted = dict.fromkeys(_requirement(problem["msg"]) for problem in (first, *others))
            yield f"{key}={spell(value)} {' or '.join(wanted).replace(' or must be', ' or')}."


def _requirement(message: str) -> str:
    for theirs, ours in (
        ("Input should be", "must be"),
        ("Value error, ", ""),
        ("a valid tuple", "a list, such as [64,64]"),
        ("a valid boolean", "true or false"),
        ("a valid integer", "a whole number"),
        ("a valid dictionary", "a section of keys"),
        ("a valid ", "a "),
        ("Field required", "is incomplete"),
        ("Tuple should", "must"),
    ):
        message = message.replace(theirs, ours)
    for detail in (", unable to", ", got a", " or instance of", " after validation"):
        message = message.partition(detail)[0]
    return message


def _key_of(location: tuple[int | str, ...], values: Any) -> str:
    """The dotted key of an error's location, without the names of union members in it."""
    parts = []
    for position, part in enumerate(location):
        is_union_tag = position == 1 and location[0] in GROUP_TAGS
        in_mapping = isinstance(values, Mapping) and part in values
        in_list = isinstance(values, list) and isinstance(part, int) and part < len(values)
        if not is_union_tag and (in_mapping or in_list):
            parts.append(str(part))
            values = values[part]
    return ".".join(parts)
