"""A task's compiled model, and where its named parts are in MuJoCo's arrays."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from rlrun.core.tensors import lasting
from rlrun.errors import UsageError
from rlrun.sim.mujoco.contact_sensors import Contacts, add_contact_sensors
from rlrun.sim.mujoco.fields import ALWAYS_READ, FIELDS, NONE, PLACEMENTS, PREVIOUS, VELOCITY
from rlrun.sim.mujoco.log import warning_once
from rlrun.sim.mujoco.names import matching, names_of, suggestions
from rlrun.sim.task.interface import State

Names = Sequence[str | int]

_PREFIXES = ("actuator_", "site_", "geom_", "ten_", "sensor")  # which MuJoCo's named views drop

# Published models, Gymnasium's among them, still have attributes that MuJoCo plans to drop.
warnings.filterwarnings("ignore", ".* is deprecated", module=__name__)


def read_spec(path: Path) -> Any:
    try:
        return mujoco.MjSpec.from_file(str(path))
    except ValueError as error:
        raise UsageError(f"The model {path} does not load: {_one_line(error)}") from None


def compiled(spec: Any, name: str) -> Any:
    try:
        return spec.compile()
    except ValueError as error:
        raise UsageError(f"{name} does not load: {_one_line(error)}") from None


class Robot:
    def __init__(
        self,
        task_name: str,
        make_spec: Callable[[], Any],
        fields: Sequence[str],
        contacts: Contacts,
    ) -> None:
        self._title = f"The model of {task_name}"
        fields = [fields] if isinstance(fields, str) else fields
        self.previous = [name.removeprefix(PREVIOUS) for name in fields if PREVIOUS in name]
        present = (name.removeprefix(PREVIOUS) for name in fields)
        self.fields = list(dict.fromkeys([*ALWAYS_READ, *present]))
        for name in self.fields:
            if name not in FIELDS:
                hint = " Use a quaternion, as Warp has no matrices." * name.endswith("mat")
                raise UsageError(
                    f"{task_name}.fields has {name}, which is not among MuJoCo's fields that a "
                    f"task can read.{hint} {suggestions(name, list(FIELDS))}"
                )
        with warning_once(hides_deprecations=True):
            spec = make_spec()
            if not isinstance(spec, mujoco.MjSpec):
                raise UsageError(f"{task_name}.make_model() must return a mujoco.MjSpec.")
            as_given = compiled(spec, self._title)  # a copy would drop what has a wrong name
            spec = spec.copy()
            for body in spec.bodies:
                body.simple = False  # or its centre of mass could not be moved
            add_contact_sensors(spec, as_given, contacts, task_name)
            triggers = {FIELDS[name].sensor for name in self.fields} - {None}
            for sensor in sorted(triggers, key=str):
                spec.add_sensor(type=sensor, objtype=mujoco.mjtObj.mjOBJ_BODY, objname="world")
            self.model = model = compiled(spec, self._title)
        if not model.nv:
            raise UsageError(f"{self._title} has no joint, so nothing in it can move.")
        # The last sensors only make MuJoCo compute those fields.
        self.sensor_width = int(model.sensor_dim[: model.nsensor - len(triggers)].sum())
        stage = max([*model.sensor_needstage, *(FIELDS[name].stage for name in self.fields)])
        self.stage = int(max(stage, VELOCITY) if stage != NONE else NONE)
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        self._device = torch.get_default_device()  # which is the task's only while it is made
        self.at_rest = {
            name: torch.tensor(getattr(data, name), dtype=torch.float32) for name in FIELDS
        }
        self.at_rest["sensordata"] = self.at_rest["sensordata"][: self.sensor_width]
        self._selectors: dict[Any, slice | Tensor] = {}
        self._keyframes: dict[Any, Tensor] = {}

    def columns(self, field: str, names: Names) -> list[int]:
        kind = FIELDS[field].kind if field in FIELDS else None
        if kind is None:
            findable = ", ".join(name for name, each in FIELDS.items() if each.kind)
            raise UsageError(f"{field} has no parts with names. These have: {findable}.")
        known, ids = names_of(self.model, kind), []
        for name in names:
            ids += (found := matching(name, known) if isinstance(name, str) else [name])
            if not found:
                raise self._not_found(kind, str(name), known)
        # MuJoCo's own views know the layout. In numbered data, they show their positions.
        data = mujoco.MjData(self.model)
        whole = getattr(data, field)
        whole[:] = np.arange(whole.size).reshape(whole.shape)
        attribute = next((field.removeprefix(x) for x in _PREFIXES if field.startswith(x)), field)
        views = (getattr(getattr(data, kind)(number), attribute) for number in ids)
        return [int(column) for view in views for column in view.flat]

    def select(self, values: Tensor, field: str, names: Names) -> Tensor:
        """The columns of these parts, from a batch of the field's values."""
        rows = values.reshape(len(values), -1)
        if not names:
            return rows
        if not all(isinstance(name, str | Integral) for name in names):
            raise UsageError(f"Give the parts of {field} one by one, as in *names, not {names}.")
        key = (field, names, values.device)
        if key not in self._selectors:
            columns = self.columns(field, names)
            run = slice(columns[0], columns[-1] + 1)
            is_run = columns == list(range(run.start, run.stop))
            self._selectors[key] = run if is_run else lasting(columns, values.device)
        selector = self._selectors[key]
        return rows[:, selector] if isinstance(selector, slice) else rows.index_select(1, selector)

    def keyframe(self, name: str | None) -> Tensor:
        if name not in self._keyframes:
            known = names_of(self.model, "key")
            if name is not None and name not in known:
                raise self._not_found("keyframe", name, known)
            qpos = self.model.qpos0 if name is None else self.model.key(name).qpos
            self._keyframes[name] = lasting(qpos.tolist(), self._device)
        return self._keyframes[name]

    def completed(self, state: Mapping[str, Tensor], envs: int) -> State:
        """A first state with every field: as given, or else as in the model at rest."""
        fields = {}
        for name in dict.fromkeys([*self.fields, *self.placeable(state)]):
            rest = self.at_rest[name]
            value = state.get(name, rest)
            is_for_all = value.shape == rest.shape
            fields[name] = (value.expand(envs, *rest.shape) if is_for_all else value).float()
        return {**state, **fields} | {PREVIOUS + name: fields[name] for name in self.previous}

    def placeable(self, names: Iterable[str]) -> list[str]:
        """Those that `start` can set. In a model without activations, `act` is any other name."""
        return [name for name in PLACEMENTS if name in names and self.at_rest[name].numel()]

    def _not_found(self, kind: str, name: str, known: Sequence[str]) -> UsageError:
        return UsageError(f"{self._title} has no {kind} named {name}. {suggestions(name, known)}")


def _one_line(error: Exception) -> str:
    return "; ".join(filter(None, map(str.strip, str(error).splitlines())))
