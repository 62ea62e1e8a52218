"""The reset options that have a fixed meaning, and the rule on text in the others."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from stepwire.core.arrays import Batch, Flags
from stepwire.core.files import File
from stepwire.core.masks import RESET_MASK, reset_mask
from stepwire.core.outcome import Info
from stepwire.errors import InvalidInputError, unknown

SEEDS = "stepwire.seeds"
"""A seed, or None, for each copy."""
VERBATIM = "stepwire.verbatim"
"""The name of an autoreset mode. It also asks for outcomes as the environment gave them."""


def own_options(options: Info) -> Info:
    """The options that are for the environment itself."""
    return {key: value for key, value in options.items() if key not in (SEEDS, VERBATIM)}


def share_of(options: Info, first: int, last: int) -> Info:
    """The options for the copies from `first` up to `last`."""
    return options | {key: options[key][first:last] for key in options.keys() & {SEEDS, RESET_MASK}}


def check_options(options: Info, copies: int, modes: Sequence[str], allow_text: bool) -> None:
    """Refuse options that an environment with these autoreset modes must not be given."""
    reset_mask(options, copies)
    if VERBATIM in options and not (isinstance(mode := options[VERBATIM], str) and mode in modes):
        raise InvalidInputError(unknown("autoreset mode", str(mode), modes))
    if SEEDS in options:
        if not modes:
            raise InvalidInputError("this environment takes one seed for all of its copies")
        check_seeds(options[SEEDS], copies)
    for name, value in own_options(options).items():
        if not allow_text and _has_text(value):
            raise InvalidInputError(
                f"reset option {name!r} holds text, which could name a path; use a private "
                "service, or have the owner of this one start it with --text-options"
            )


def check_seeds(seeds: object, copies: int) -> None:
    listed = seeds if isinstance(seeds, list) else ()
    if len(listed) != copies or not all(x is None or (type(x) is int and x >= 0) for x in listed):
        raise InvalidInputError(
            f"each of the {copies} copies needs None or a seed from 0 up, not {seeds!r:.100}"
        )


def check_kept(before: Batch, after: Batch, kept: Flags) -> None:
    """Refuse the observations of a partial reset if it changed those of the copies `kept`."""
    for old, new in zip(before, after, strict=True):
        if not old.dtype.hasobject and old[kept].tobytes() != new[kept].tobytes():
            raise InvalidInputError(f"it restarted copies that {RESET_MASK} did not mark")


def _has_text(value: Any) -> bool:
    """A dict's keys do not count: they are names, as those of the options are."""
    match value:
        case str() | bytes() | File():
            return True
        case Mapping():
            return any(map(_has_text, value.values()))
        case np.ndarray():
            return value.dtype.hasobject and any(map(_has_text, value))
    return isinstance(value, Sequence | Set) and any(map(_has_text, value))
