"""Descriptions as messages."""

import math
from dataclasses import asdict, fields
from typing import Any

from gymnasium import spaces

from stepwire.core.description import Description, Device, Spec
from stepwire.errors import InvalidInputError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.spaces import decode_space, encode_space
from stepwire.wire.values import decode_map, encode_map

_SPACES = ("observation_space", "action_space")
_LISTS = ("reward_levels", "action_names", "state_names", "grid", "render_modes", "autoreset_modes")
_PARTS = {"device": Device, "spec": Spec}


def encode_description(description: Description) -> pb.Description:
    values = {it.name: getattr(description, it.name) for it in fields(Description)}
    values |= {name: encode_space(values[name]) for name in _SPACES}
    values |= {name: values[name] and asdict(values[name]) for name in _PARTS}
    values["metadata"] = encode_map(description.metadata) if description.metadata else None
    return pb.Description(**values)


def decode_description(message: pb.Description) -> Description:
    values = _values(message, Description)
    values |= {name: decode_space(values[name]) for name in _SPACES}
    values |= {name: tuple(values[name]) for name in _LISTS}
    values["metadata"] = decode_map(message.metadata)
    for name, kind in _PARTS.items():
        values[name] = values[name] and kind(**_values(values[name], kind))
    description = Description(**values)
    _check(description)
    return description


def _values(message: Any, kind: Any) -> dict[str, Any]:
    """The fields of the dataclass `kind`. One that defaults to None is None where it is unset."""
    return {
        it.name: getattr(message, it.name)
        if it.default is not None or message.HasField(it.name)
        else None
        for it in fields(kind)
    }


def _check(it: Description) -> None:
    states, actions = (getattr(getattr(it, name), "n", 0) for name in _SPACES)
    discrete = [isinstance(getattr(it, name), spaces.Discrete) for name in _SPACES]
    cells = sum(len(row) - row.count("#") for row in it.grid)
    rules = {
        "discount must be from 0 to 1": 0 <= (it.discount or 0) <= 1,
        "max_copies must be at least 1": it.max_copies >= 1,
        "step_seconds must be finite and not negative": 0 <= it.step_seconds < math.inf,
        "reward_levels must be at most 256 finite numbers": len(it.reward_levels) <= 256
        and all(map(math.isfinite, it.reward_levels)),
        "masks need an action space with no Box": not it.has_masks or it.mask_width > 0,
        "a model needs two Discrete spaces": all(discrete) or not it.has_model,
        "a device has one copy": it.max_copies == 1 or not it.device,
        "a device's actions keep their bounds": not (it.device and it.unbounded_actions),
        "a device's command_timeout must be above 0": not it.device
        or 0 < it.device.command_timeout < math.inf,
        "action_names must name every action": len(it.action_names) in (0, actions),
        "state_names must name every state": len(it.state_names) in (0, states),
        "grid must have a cell for every state": cells in (0, states),
    }
    for rule, holds in rules.items():
        if not holds:
            raise InvalidInputError(f"in the description, {rule}")
