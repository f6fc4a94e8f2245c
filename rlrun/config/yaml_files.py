"""Reads and writes config files, in which a value means what it means on the command line.

PyYAML follows YAML 1.1, where `1:4` is 64, `010` is 8, `no` is false and `-.5` is text.
"""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

from rlrun.errors import UsageError

RUN_CONFIG, RUN_META = "config.yaml", "meta.json"

NOT_NULL = "Write null, or 'None' in quotes for the text."

_TAG = "tag:yaml.org,2002:"
_TEXT = f"{_TAG}str"

# Hydra's OverrideLexer.g4, and the spellings that only a YAML file has: ~, .inf and <<.
_DIGITS, _WHOLE = r"[0-9](_?[0-9])*", r"(0|[1-9](_?[0-9])*)"
_SPELLINGS = {
    "int": rf"[-+]?{_WHOLE}",
    "float": rf"[-+]?(({_WHOLE}\.?|{_WHOLE}?\.{_DIGITS})(e[-+]?{_DIGITS})?|\.?inf)|[-+.]?nan",
    "bool": "true|false",
    "null": "null|~",
    "merge": "<<",
}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


class _Dumper(yaml.SafeDumper):
    """Quotes the text that either rlrun or YAML 1.1 would take for something else."""


for _kind, _spelling in _SPELLINGS.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(_TAG + _kind, re.compile(rf"(?i:{_spelling})\Z"), None)
_Dumper.add_implicit_resolver(f"{_TAG}null", re.compile(r"None\Z"), None)


def as_yaml(values: dict[str, Any]) -> bytes:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True).encode()


def read_yaml(file: Path) -> dict[str, Any]:
    try:
        root = _parsed(file.read_text(encoding="utf-8-sig"))
        if root is None:
            raise UsageError("it is empty. Give it `key: value` lines, or {} to change nothing.")
        if not isinstance(root, yaml.MappingNode):
            raise UsageError("it must hold `key: value` lines, with a space after the colon.")
        known_strings = _strings_in_run_meta(file)
        for keys, node in _nodes(root):
            if isinstance(node, yaml.MappingNode):
                _check_keys(node)
            elif isinstance(node, yaml.ScalarNode) and not node.style:
                if node.value in known_strings and _yaml_tag(node) == _TEXT:
                    node.tag = _TEXT
                    continue
                _check_unquoted(keys, node)
        values: dict[str, Any] = SafeConstructor().construct_document(root)
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, KeyError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise UsageError(f"{file} cannot be read: {error}") from None
    return values


def _parsed(text: str) -> Any:
    try:
        return yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # With escapes, since the cause is often a tab or an odd space, and may be a line earlier.
        lines = text.split("\n")
        last = min(error.problem_mark.line + 1, len(lines)) if error.problem_mark else len(lines)
        shown = "".join(f"\n  line {i + 1}: {lines[i]!a}" for i in range(max(0, last - 2), last))
        raise UsageError(f"{error.problem} {error.context or ''}".strip() + shown) from None


def _nodes(node: yaml.Node, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """`node` and all values in it, each with the keys that lead to it."""
    yield keys, node
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from _nodes(value, (*keys, str(key.value)))
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _nodes(item, keys)


def _check_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if str(key.value) in seen and key.tag != f"{_TAG}merge":
            raise UsageError(f"{_line(key)} has the duplicate key {key.value}. Keep one.")
        seen.add(str(key.value))


def _check_unquoted(keys: tuple[str, ...], node: yaml.ScalarNode) -> None:
    where = f"in {_line(node)}, {'.'.join(keys)}"
    if not node.value:
        raise UsageError(f"{where} has no value. Give it one, such as null, or remove it.")
    # The schema says what any other key needs, but only an env knows its arguments.
    if "kwargs" in keys and node.tag == _TEXT:
        if node.value == "None":
            raise UsageError(f"{where} is None. {NOT_NULL}")
        plainly = {"bool": "true or false", "int": "a plain number", "float": "a plain number"}
        if other := plainly.get(_yaml_tag(node).removeprefix(_TAG)):
            raise UsageError(
                f"{where} is {node.value}, which YAML and the command line read differently. "
                f"Write {other}, or '{node.value}' in quotes for the text."
            )


def _strings_in_run_meta(file: Path) -> set[str]:
    """A run of format 1 has text such as `inf` unquoted in its config, but quoted in its meta."""
    if file.name == RUN_CONFIG:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            return set(_strings(json.loads(file.with_name(RUN_META).read_bytes())["requested"]))
    return set()


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _yaml_tag(node: yaml.ScalarNode) -> str:
    return str(Resolver().resolve(yaml.ScalarNode, node.value, (True, False)))


def _line(node: yaml.Node) -> str:
    return f"line {node.start_mark.line + 1}"
