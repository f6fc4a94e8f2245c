"""Composes configs with Hydra, adding recipes and messages that name the fix."""

import contextlib
import difflib
import functools
import re
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.utils import setup_globals
from hydra.errors import MissingConfigException
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from rlrun.config.algo import AlgoConfig
from rlrun.config.catalogue import PACKAGED, choices_in, packaged_names
from rlrun.config.hydra_internals import ConfigLoader, create_config_search_path
from rlrun.config.inheritance import Inherited, inherited_by
from rlrun.config.keys import spell, with_values
from rlrun.config.messages import explain_group_value, explain_unknown_key, is_open_key
from rlrun.config.overrides import parse_overrides, refusing_bad_input
from rlrun.config.parse import changed, parse_config
from rlrun.config.recipes import COMPUTED_BY, applicable_values, chosen_options, computed_values
from rlrun.config.schema import GROUP_TAGS, Config, group_options
from rlrun.config.upgrade import as_new_request
from rlrun.config.user_files import UserFiles, user_folder_source
from rlrun.core.imports import require
from rlrun.errors import UsageError

PRIMARY = "train"


class Composer(ConfigLoader):
    """Hydra's loader, which also applies the parts of a recipe that suit the user's choices."""

    def __init__(self, config_dir: str | None = None) -> None:
        _register_with_hydra()
        search_path = create_config_search_path(f"pkg://{PACKAGED}")
        if config_dir is not None:
            source = user_folder_source(Path(config_dir))
            search_path.prepend("command-line", source, anchor=SearchPathQuery(provider="schema"))
        super().__init__(search_path)

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        _register_with_hydra()  # a launcher may have sent this loader to another process
        # An env may have its own value for a key that otherwise needs a plus sign.
        overrides = [
            f"+{x}" if is_open_key(x.removeprefix("+")) and x[0] == "+" else x for x in overrides
        ]
        load = functools.partial(
            super().load_configuration,
            run_mode=run_mode,
            from_shell=from_shell,
            validate_sweep_overrides=validate_sweep_overrides,
        )
        with self._plain_errors(config_name, overrides):
            _store_tuned({})
            primary = self._layered(config_name, overrides)
            # Each stage can bring keys that an override sets: the algorithm's class its settings,
            # and a recipe the options that it chooses.
            inherited, chosen = Inherited(), self._choices(primary, overrides, run_mode)
            if chosen.get("algo") not in {None, *packaged_names("algo")} - {"custom"}:
                inherited = inherited_by(load(primary, [*filter(self._names_a_part, overrides)]))
                _store_tuned({"defaults": inherited.choices})
                chosen = self._choices(primary, overrides, run_mode)
            name = chosen.get("recipe")
            file = self.repository.load_config(f"recipe/{name}") if name else None
            recipe = cast(DictConfig, file.config) if file else OmegaConf.create()
            computed = {}
            if COMPUTED_BY in recipe:
                naming = [x for x in overrides if self._names_a_part(x) or _key_of(x) == "env.id"]
                computed = computed_values(recipe, load(primary, naming))
            defaults = inherited.choices_with(chosen_options(str(name), computed or recipe))
            tuned = {"defaults": defaults, "algo": inherited.settings}
            _store_tuned(tuned)
            config = load(primary, overrides)
            self._check_recipe_exists(config.hydra.runtime.choices)
            if config_name is not None:  # without one, Hydra is composing only its own part
                self._check_groups(config)
            if config.get("recipe"):
                values = applicable_values(
                    config, computed, inherited.family, self.get_group_options
                )
                _store_tuned(tuned | values | {"algo": inherited.settings | values.get("algo", {})})
                config = load(primary, overrides)
            with open_dict(config):
                config.pop("recipe", None)
            _fill_rate(config, inherited.settings_class)
        config.hydra.job.config_name = config_name
        return config

    def replace_source(self, source: ConfigSource) -> ConfigSource:
        """Read the folders on `hydra.searchpath` as the one that `-cd` names is read."""
        return UserFiles(source.provider, source.path) if source.scheme() == "file" else source

    def _layered(self, config_name: str | None, overrides: list[str]) -> str | None:
        """A file without a `defaults` list, such as a run's own config, changes `train.yaml`."""
        loaded = (
            self.repository.load_config(config_name) if config_name not in (None, PRIMARY) else None
        )
        listed = (loaded.defaults_list if loaded else None) or []
        paths = [each.get_name() for each in listed]
        if PRIMARY in paths[1:]:
            raise UsageError(
                f"In {config_name}, `- {PRIMARY}` must come first under `defaults`. It would "
                f"replace the values of what stands before it: {paths[0]}."
            )
        if loaded is None or listed:
            return config_name
        values = dict(as_new_request(cast(dict[str, Any], OmegaConf.to_container(loaded.config))))
        for group, option in self._chosen_by(overrides).items():
            if choices_in(values).get(group, option) != option:
                del values[group]  # they belong to an option that the command line replaces
        chosen = [{f"override {group}": name} for group, name in choices_in(values).items()]
        layers = [PRIMARY, "_self_"]
        if values.keys() >= Config.model_fields.keys():
            # A run's own config is whole, so what it took out of its env's conditions stays out.
            bare = {"randomize": None, "latency": {"sensors": None}}
            ConfigStore.instance().store("rlrun_bare", bare, provider="rlrun")
            layers.insert(1, "rlrun_bare")
        layered = {"defaults": [*layers, *chosen]} | values
        ConfigStore.instance().store("rlrun_layered", layered, provider="rlrun")
        return "rlrun_layered"

    def _chosen_by(self, overrides: list[str]) -> dict[str, Any]:
        """The options that the command line chooses, itself or through an experiment."""
        found = self.compute_defaults_list(PRIMARY, overrides, RunMode.MULTIRUN).overrides
        return {
            group: found.override_choices[group]
            for group, origin in found.override_metadata.items()
            if (origin.containing_config_path or "").partition("/")[0] not in GROUP_TAGS
        }

    def _choices(
        self, primary: str | None, overrides: list[str], run_mode: RunMode
    ) -> dict[str, str | None]:
        """The option of each group."""
        return self.compute_defaults_list(primary, overrides, run_mode).overrides.known_choices

    def _names_a_part(self, override: str) -> bool:
        key = _key_of(override)
        return key in ("algo.target", "hydra.searchpath") or self.repository.group_exists(key)

    def _check_groups(self, config: DictConfig) -> None:
        """Setting a group's name would relabel the option in use, and not choose another."""
        if not isinstance(recipe := config.get("recipe", {}), DictConfig | dict):
            raise UsageError(explain_group_value("recipe", recipe))
        for group in GROUP_TAGS:
            if group not in config:
                raise UsageError(
                    f"The config has no {group}. Begin the file's `defaults` with `- train`, and "
                    f"name any other {group} after it: `- override /{group}: NAME`."
                )
            section, chosen = config[group], config.hydra.runtime.choices.get(group)
            if not isinstance(section, DictConfig | dict):
                raise UsageError(explain_group_value(group, section))
            name = section.get("name", chosen)
            is_relabelled = name != chosen and {str(name), chosen} <= packaged_names(group)
            if is_relabelled or not (name and isinstance(name, str)):
                raise UsageError(explain_group_value(group, name))

    def _check_recipe_exists(self, choices: DictConfig) -> None:
        """The recipe is optional, so Hydra passes over a misspelt one in silence."""
        name, recipes = choices.get("recipe"), self.get_group_options("recipe")
        if name not in (None, f"{choices.get('algo')}_{choices.get('env')}", *recipes):
            raise UsageError(_explain_choice("recipe", name, recipes))

    @contextlib.contextmanager
    def _plain_errors(self, config_name: str | None, overrides: list[str]) -> Iterator[None]:
        try:
            with refusing_bad_input():
                yield
        except UsageError as error:
            message = self._explain(error.__cause__, config_name, overrides)
            if message is None:
                raise
            raise UsageError(message) from None

    def _explain(self, error: object, config_name: str | None, overrides: list[str]) -> str | None:
        if isinstance(error, MissingConfigException) and error.missing_cfg_file:
            missing = error.missing_cfg_file
            group, _, choice = missing.rpartition("/")
            if group and missing != config_name:
                return _explain_choice(group, choice, self.get_group_options(group))
            file = missing if Path(missing).suffix else f"{missing}.yaml"
            return f"There is no config file {file}. Name its folder with -cd DIR."
        if config_name != PRIMARY and re.match(r"In '.*': Could not override '", str(error)):
            return (
                f"{str(error).splitlines()[0]} Begin the `defaults` of {config_name} with "
                "`- train`, and choose options after it, as in `- override /env: pendulum`."
            )
        found = re.match(r"Could not override '([^']+)'\.\nTo append to your config", str(error))
        if found is None:
            return None
        key = found[1]
        if is_open_key(key):
            return f"{key} is a new key, so it needs a plus sign: +{key}=..."
        choices = [*filter(self._names_a_part, overrides)]
        values = task_values(self.load_configuration(config_name, choices, RunMode.MULTIRUN))
        return explain_unknown_key(key, values)


def task_config(config: DictConfig) -> DictConfig:
    """A composed config without Hydra's own part."""
    if "hydra" not in config:
        return config
    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def task_values(config: DictConfig) -> dict[str, Any]:
    """The same as plain values."""
    with refusing_bad_input():
        values = OmegaConf.to_container(task_config(config), resolve=True, throw_on_missing=True)
    return cast(dict[str, Any], values)


def compose_values(overrides: Sequence[str]) -> dict[str, Any]:
    """What `rlrun train` makes of these overrides, not yet checked."""
    return task_values(Composer().load_configuration(PRIMARY, list(overrides), RunMode.RUN))


def compose(overrides: Sequence[str]) -> Config:
    return parse_config(compose_values(overrides))


def with_overrides(config: Config, overrides: Sequence[str]) -> Config:
    """`config` changed by overrides. `env=NAME` replaces the environment and its randomization."""
    values = parse_overrides(overrides)
    if "env" in values:
        fresh = compose_values([f"env={spell(values.pop('env'))}"])
        replaced = {"env": fresh["env"], "randomize": fresh["randomize"]}
        return parse_config(with_values(config.plain() | replaced, values))
    return changed(config, values)


def _key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


def _explain_choice(group: str, choice: str, options: list[str]) -> str:
    if group == "env" and choice.startswith("Mjlab-"):
        return f"env={choice} looks like an mjlab id. Write: env=mjlab env.id={choice}"
    if group == "env" and re.search(r"-v\d+$|:", choice):
        return f"env={choice} looks like a Gymnasium id. Write: env=gym env.id={choice}"
    if group == "hydra/launcher" and choice.startswith(("ray", "submitit")):
        extra, engine = ("ray", "ray") if choice.startswith("ray") else ("slurm", "submitit")
        require(extra, f"hydra_plugins.hydra_{engine}_launcher")
    guesses = difflib.get_close_matches(choice.lower(), options, n=1)
    guess = f" Did you mean {group}={guesses[0]}?" if guesses else ""
    return f"{group}={choice} does not exist.{guess} The choices are: {', '.join(options)}."


def _store_tuned(values: dict[str, Any]) -> None:
    ConfigStore.instance().store("rlrun_tuned", values, package="_global_", provider="rlrun")


def _fill_rate(config: DictConfig, custom: type[AlgoConfig] | None) -> None:
    optimizer = group_options("optim").get(OmegaConf.select(config, "optim.name"))
    algorithm: Any = custom or group_options("algo").get(OmegaConf.select(config, "algo.name"))
    if optimizer and algorithm and config.optim.get("lr", 0) is None:
        usual = optimizer.model_fields["lr"].default
        config.optim.lr = algorithm.default_rates.get(config.optim.name, usual)


@functools.cache
def _register_with_hydra() -> None:
    """Store the schema's defaults, so that they are written down only once."""
    if version.getbase() is None:
        version.setbase("1.3")
    setup_globals()
    OmegaConf.register_new_resolver(
        "unique", lambda: secrets.token_hex(3), use_cache=True, replace=True
    )
    store = functools.partial(ConfigStore.instance().store, provider="rlrun")
    store("rlrun_defaults", Config().model_dump(mode="json", exclude=set(GROUP_TAGS)))
    for group, tag in GROUP_TAGS.items():
        for name, section in group_options(group).items():
            defaults = {tag: name} | section().model_dump(mode="json")
            store(f"rlrun_{group}_{name}", defaults | ({"lr": None} if group == "optim" else {}))
