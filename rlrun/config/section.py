"""What all parts of the config share."""

from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from rlrun.errors import UsageError

T = TypeVar("T")

AUTO = "auto"
Auto = Literal["auto"]


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _require_text_keys(value: Any) -> Any:
    """A config is stored as JSON too, where any other key would turn into text."""
    if isinstance(value, dict | list | tuple):
        for key in value if isinstance(value, dict) else ():
            if not isinstance(key, str):
                raise ValueError(
                    f"must have text for its keys, and not {key}. Quote it, or use a list"
                )
        for item in value.values() if isinstance(value, dict) else value:
            _require_text_keys(item)
    return value


# For a list of names, of which there is often just one.
ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
# For a section to which an env may have given entries, so that null can take them all out.
NULL_IS_EMPTY = BeforeValidator(lambda value: {} if value is None else value)
Arguments = Annotated[dict[str, Any], BeforeValidator(_require_text_keys)]
Whole = Annotated[int, BeforeValidator(_refuse_bool)]
Real = Annotated[float, BeforeValidator(_refuse_bool)]
Count = Annotated[Whole, Field(ge=1)]
CountOrZero = Annotated[Whole, Field(ge=0)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Fraction = Annotated[Real, Field(ge=0, le=1)]
BelowOne = Annotated[Real, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        ser_json_inf_nan="constants",  # or an env's `limit=inf` would be stored as null
        defer_build=True,
    )

    def check(self) -> None:
        """Raise a `UsageError` if settings that are valid one by one make no sense together."""


def setting(default: T, description: str, **bounds: Any) -> T:
    """A field, with its entry in the config reference. `bounds` are pydantic's: gt, ge, lt, le."""
    return Field(default=default, description=description, **bounds)


class Target(Section):
    """A user's class, such as a wrapper, with its arguments."""

    target: str
    kwargs: Arguments = setting({}, "Arguments for it.")

    @classmethod
    def of(cls, entry: "str | Target") -> "Target":
        return cls(target=entry) if isinstance(entry, str) else entry


def refuse_if_set(section: Section, key: str, needs: str) -> None:
    name = key.rpartition(".")[2]
    value = getattr(section, name)
    if value != type(section).model_fields[name].default:
        raise UsageError(f"{key}={value} has no effect without {needs}. Leave it out.")


def options(group: Any, tag: str = "name") -> dict[str, type[Section]]:
    """The classes in a union of sections, by the value of their `tag` field."""
    return {option.model_fields[tag].default: option for option in get_args(group)}


def settled(value: int | Auto) -> int:
    """A setting's value in a resolved config, where it can no longer be `auto`."""
    assert isinstance(value, int)
    return value
