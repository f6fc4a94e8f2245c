"""What `algo=custom` gets from its class: its settings, and its base class's defaults."""

from dataclasses import dataclass, field
from typing import Any

from omegaconf import DictConfig, OmegaConf

from rlrun.config.algo import AlgoConfig
from rlrun.config.catalogue import packaged_names, packaged_options
from rlrun.config.parse import custom_settings_class

Choice = dict[str, str]  # an entry of a defaults list


@dataclass
class Inherited:
    settings_class: type[AlgoConfig] | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # the defaults that no file has set
    family: str | None = None  # the built-in algorithm that it subclasses
    choices: list[Choice] = field(default_factory=list)  # that one's options and recipe

    def choices_with(self, more: list[Choice]) -> list[Choice]:
        merged = {key: name for choice in (*self.choices, *more) for key, name in choice.items()}
        return [{key: name} for key, name in merged.items()]


def inherited_by(config: DictConfig) -> Inherited:
    target = OmegaConf.select(config, "algo.target")
    if not (target and OmegaConf.select(config, "algo.name") == "custom"):
        return Inherited()
    kind = custom_settings_class(str(target))
    defaults = kind.model_construct().model_dump(mode="json")
    required = {name: "???" for name, each in kind.model_fields.items() if each.is_required()}
    settings = {
        name: value for name, value in (required | defaults).items() if name not in config.algo
    }
    family = kind.model_fields["name"].default
    if family == "custom" or family not in packaged_names("algo"):
        return Inherited(kind, settings)
    listed = packaged_options("algo")[family]["defaults"]
    choices = [entry for entry in listed if isinstance(entry, dict)]
    chosen = config.hydra.runtime.choices
    recipe, has_none = f"{family}_{chosen.env}", "recipe" not in config and chosen.recipe != "none"
    if has_none and recipe in packaged_names("recipe"):
        choices.append({"override /recipe@_global_.recipe": recipe})
    return Inherited(kind, settings, family, choices)
