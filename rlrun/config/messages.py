"""Says what is wrong with a config: the key, the value and the fix."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from rlrun.config.keys import flatten, spell
from rlrun.config.latency import SensorConfig
from rlrun.config.schema import GROUP_TAGS, Config, group_options

_OPEN_SECTIONS = (
    "env.kwargs.",
    "env.ramp.",
    "env.draw.",
    "policy.kwargs.",
    "randomize.",
    "latency.sensors.",
)

# What a value must be, by the type of pydantic's error. The braces take that error's context.
_REQUIREMENTS = {
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    **dict.fromkeys(("tuple_type", "list_type"), "a list, such as [64,64]"),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "a section of keys"),
    "string_type": "a string",
    "finite_number": "a finite number",
    "greater_than": "greater than {gt:g}",
    "greater_than_equal": "greater than or equal to {ge:g}",
    "less_than": "less than {lt:g}",
    "less_than_equal": "less than or equal to {le:,.15g}",
    "literal_error": "{expected}",
    "too_long": "a list of at most {max_length} items",
    "too_short": "a list of at least {min_length} items",
}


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


def explain_errors(error: ValidationError, values: Mapping[str, Any], *under: str) -> Iterator[str]:
    """A line for each key. `under` is where in `values` the section that was checked stands."""
    problems: dict[str, list[Any]] = {}
    for problem in error.errors():
        problems.setdefault(_key_of((*under, *problem["loc"]), values, not under), []).append(
            problem
        )
    for key, (first, *others) in problems.items():
        value = first["input"]
        if first["type"] == "extra_forbidden":
            leaves = flatten(value, f"{key}.") if isinstance(value, Mapping) else {}
            yield explain_unknown_key(next(iter(leaves), key), values)
        elif first["type"] == "missing" and under:
            yield f"{key} has no default. Give it a value."
        elif key in GROUP_TAGS and first["type"] != "value_error":
            yield explain_group_value(key)
        else:
            wanted = dict.fromkeys(map(_requirement, (first, *others)))
            yield f"{key}={spell(value)} {' or '.join(wanted).replace(' or must be', ' or')}."


def _requirement(problem: Mapping[str, Any]) -> str:
    kind, context = problem["type"], problem.get("ctx", {})
    if kind == "value_error":  # from a validator, whose own words are meant for the user
        return str(context["error"])
    if kind == "missing":
        return "is incomplete"
    if kind in _REQUIREMENTS:
        return f"must be {_REQUIREMENTS[kind].format(**context)}"
    return f"is not valid ({problem['msg']})"


def _key_of(location: tuple[int | str, ...], values: Any, has_union_tag: bool) -> str:
    """The dotted key of an error's location, without the names of union members in it."""
    parts = []
    for position, part in enumerate(location):
        is_union_tag = position == 1 and location[0] in GROUP_TAGS and has_union_tag
        in_mapping = isinstance(values, Mapping) and part in values
        in_list = isinstance(values, list) and isinstance(part, int) and part < len(values)
        if not is_union_tag and (in_mapping or in_list):
            parts.append(str(part))
            values = values[part]
    return ".".join(parts)
