"""A Markov decision process written as a list of transitions, by hand or in a CSV file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from env_service.envs.tabular.finite import check_size
from env_service.envs.tabular.spelling import Spelling
from stepwire.core.csv_files import Sheet
from stepwire.core.files import File
from stepwire.core.model import Model
from stepwire.errors import InvalidInputError, unknown

_COLUMNS = "state", "action", "next_state", "reward"
_OPTIONAL = "probability", "terminal"
_TOLERANCE = 1.1e-4  # lets three times 0.3333 pass
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}


class Transition(NamedTuple):
    """One row of a table of transitions, with its line in the file."""

    state: str
    action: str
    next_state: str
    reward: float
    probability: float = 1.0
    terminal: bool = False
    line: int = 0


class TransitionTable(NamedTuple):
    """A model, with the names of its states and actions."""

    model: Model
    states: Sequence[str]
    actions: Sequence[str]


def read_transitions(file: File) -> Iterator[Transition]:
    sheet = Sheet(file, _COLUMNS)
    sheet.refuse_near_misses(_OPTIONAL)
    for row in sheet:
        probability = row.number("probability") if "probability" in sheet.columns else 1.0
        if not 0 <= probability <= 1:
            raise row.error(f"probability {row.text('probability')} is not from 0 to 1")
        names = row.text("state"), row.text("action"), row.text("next_state")
        if (terminal := _FLAGS.get(row.get("terminal").lower())) is None:
            raise row.error(f"terminal must be true or false, not {row.get('terminal')!r}")
        yield Transition(*names, row.number("reward"), probability, terminal, row.line)


def tabulate(
    transitions: Iterable[Transition],
    start: str | None,
    error: Callable[[str, int | None], Exception],
) -> TransitionTable:
    """The rows' model. A state with no rows is final; the default start is the first row's."""
    columns = list(zip(*transitions, strict=True))
    if not columns:
        raise error("there are no transitions below the header", None)
    states, numbers = _number([*columns[0], *columns[2]])
    actions, chosen = _number(columns[1])
    check_size(len(states) * len(actions))
    origins, successors = np.split(numbers, 2)
    rewards, chances, terminal, lines = map(np.array, columns[3:])

    pairs = origins * len(actions) + chosen
    totals = np.bincount(pairs, chances)[pairs]
    if (wrong := np.abs(totals - 1) > _TOLERANCE).any():
        at = wrong.argmax()
        raise error(
            f"the probabilities of action {actions[chosen[at]]} in state {states[origins[at]]} "
            f"sum to {totals[at]:.6g}, not 1",
            int(lines[at]),
        )

    final = np.setdiff1d(successors, origins)
    if len(unmarked := np.setdiff1d(final, successors[terminal])):
        spelling = Spelling(states[state] for state in np.unique(origins))
        for state in unmarked:
            if meant := spelling.meant(states[state]):
                raise error(
                    f"should {states[state]!r} be {meant!r}? It has no rows, so it would end the "
                    "episode; if it is meant to, give this row true in a column named terminal",
                    int(lines[(successors == state).argmax()]),
                )
    rows = pairs, successors, chances / totals, rewards, terminal | np.isin(successors, final)
    endings = np.broadcast_arrays(final * len(actions), final, 1.0, 0.0, True)
    joined = [np.concatenate(parts) for parts in zip(rows, endings, strict=True)]
    order = joined[0].argsort(kind="stable")
    pairs, successors, *rest = (column[order[joined[2][order] > 0]] for column in joined)
    starts = np.zeros(len(states))
    starts[origins[0] if start is None else _find(start, states)] = 1
    model = Model(len(actions), starts, pairs.astype("u4"), successors.astype("u4"), *rest)
    return TransitionTable(model, states, actions)


def _number(names: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Number names in any letter case: by value if all are whole numbers, else as they appear."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(name.casefold(), name)
    keys = list(spellings)
    if all(key.removeprefix("-").isdecimal() and len(key) < 20 for key in keys):
        keys.sort(key=int)
    numbers = {key: number for number, key in enumerate(keys)}
    return [spellings[key] for key in keys], np.array([numbers[name.casefold()] for name in names])


def _find(name: str, states: Sequence[str]) -> int:
    for number, state in enumerate(states):
        if state.casefold() == name.casefold():
            return number
    raise InvalidInputError(unknown("start state", name, states))
