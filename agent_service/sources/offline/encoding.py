"""How a log's columns become an observation and an action."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
import polars as pl
from gymnasium import spaces

from agent_service.sources.offline.logged_env import Decisions, describe_decisions
from agent_service.sources.offline.table import REQUIRED, ROW, LogTable
from stepwire.core.arrays import Array, Flags, index_type
from stepwire.core.csv_files import column_key
from stepwire.core.description import Description
from stepwire.core.validation import Fields
from stepwire.errors import InvalidInputError, LimitError

MAX_ACTIONS, MAX_FEATURES = 10_000, 1000

_COMMONEST = 50  # values of a category that get a feature of their own
_NOT_FEATURES = re.compile(
    r"(unnamed:?_?\d*|index|.*timestamp|time|date|datetime|(.*_)?id|baseline|allowed)"
)
_GROUPED = r"^-?\d{1,3}([,. ]\d{3})+([,.]\d+)?$"  # a number, to be refused; not a category
_MISSING = "na", "n/a", "nan", "null", "none"
_GOLDEN = np.uint32(0x9E3779B9)


class Encoding(Fields):
    """An observation is the numbers, in order, and then a 0 or a 1 for each category's values."""

    actions: list[str]
    numbers: dict[str, float]
    """Each numeric column's mean, which stands in for an empty cell."""
    categories: dict[str, list[str]]
    clicks: bool
    """Whether every reward is 0 or 1."""
    training_rows: int

    @classmethod
    def of(cls, table: LogTable, features: str | None, holdout: float) -> Self:
        """Actions and rewards come from the whole log, and the features' kinds from its start."""
        others = [name for name in table.columns if name not in REQUIRED]
        chosen = [name for name in others if not _NOT_FEATURES.fullmatch(name)]
        if features is not None:
            chosen = [column_key(name) for name in features.split(",") if name.strip()]
            for name in set(chosen) & set(REQUIRED):
                raise InvalidInputError(f"{name} cannot be a feature: a policy cannot know it")
        actions, clicks, training_rows = set[str](), True, 0
        for batch in table.batches(REQUIRED):
            actions |= set(batch.select(table.text("action"))["action"].drop_nulls().unique())
            clicks &= bool(np.isin(_rewards(table, batch)[0], (0, 1)).all())
            training_rows += int((~is_held_out(batch, holdout)).sum())
            if len(actions) > MAX_ACTIONS:
                raise LimitError(f"{table.path.name} has over {MAX_ACTIONS:,} different actions")
        if len(actions) < 2:
            raise InvalidInputError(f"{table.path.name} needs rows with at least two actions")
        numbers, categories = {}, {}
        sample = next(table.batches([*REQUIRED, *chosen]))
        for name in chosen:
            cells, values = _present(table, sample, name), table.numbers(sample, name)
            numeric = values.is_not_null() | cells.str.contains(_GROUPED).fill_null(False)
            if name != "position" and numeric.sum() >= 0.9 * cells.count():
                usable = values.filter(values.is_finite()).to_numpy()
                numbers[name] = float(usable.mean()) if len(usable) else 0.0
            elif features or cells.n_unique() <= max(_COMMONEST, cells.count() / 2):
                counts = cells.drop_nulls().value_counts(name=" n")
                commonest = counts.sort([" n", name], descending=[True, False])[name][:_COMMONEST]
                categories[name] = sorted(commonest)
        whole = all(re.fullmatch(r"-?[0-9]{1,18}", action) for action in actions)
        return cls(
            actions=sorted(actions, key=int) if whole else sorted(actions),
            numbers=numbers,
            categories=categories,
            clicks=clicks,
            training_rows=training_rows,
        )

    @property
    def width(self) -> int:
        return max(len(self.numbers) + sum(map(len, self.categories.values())), 1)

    def description(self) -> Description:
        if self.width > MAX_FEATURES:
            raise LimitError(f"the log has over {MAX_FEATURES:,} features: name some with features")
        seen = spaces.Box(-np.inf, np.inf, (self.width,), np.float32)
        description = describe_decisions(seen, len(self.actions), clicks=self.clicks)
        return replace(description, action_names=self.actions)

    def decisions(self, table: LogTable, holdout: float, *, held_out: bool) -> Iterator[Decisions]:
        masked = ["allowed"] if "allowed" in table.columns else []
        for whole in table.batches([*REQUIRED, *self.numbers, *self.categories, *masked]):
            if len(batch := whole.filter(is_held_out(whole, holdout) == held_out)):
                actions = _indices(table, batch, "action", self.actions)
                if actions.has_nulls():
                    cause = "is not one of the policy's actions"
                    raise table.error(batch, actions.is_null(), "action", cause)
                chosen = actions.to_numpy().astype(index_type(len(self.actions)))
                masks = self._masks(table, batch, chosen) if masked else None
                observations = [self._observations(table, batch)]
                yield Decisions(observations, chosen, *_rewards(table, batch), masks)

    def _masks(self, table: LogTable, batch: pl.DataFrame, chosen: Array) -> Flags:
        """A cell lists the actions that could be taken, with spaces between. Empty means all."""
        listed = table.text("allowed").str.split(" ").list
        flags = (listed.contains(name).fill_null(True).alias(name) for name in self.actions)
        masks = batch.select(flags).to_numpy(order="c", writable=True)
        if (wrong := ~masks[np.arange(len(batch)), chosen]).any():
            raise table.error(batch, pl.Series(wrong), "allowed", "lacks the action that was taken")
        return masks

    def _observations(self, table: LogTable, batch: pl.DataFrame) -> Array:
        columns = np.zeros((self.width, len(batch)), np.float32)
        for at, (name, mean) in enumerate(self.numbers.items()):
            values = table.numbers(batch, name)
            wrong = (values.abs() > 1e18).fill_null(False)
            if values.has_nulls():
                wrong |= values.is_null() & _present(table, batch, name).is_not_null()
            if wrong.any():
                raise table.error(batch, wrong, name, "is not a plain number, or is too large")
            columns[at] = values.fill_null(mean).to_numpy()
        at = len(self.numbers)
        for name, known in self.categories.items():
            indices = _indices(table, batch, name, known).fill_null(len(known)).to_numpy()
            columns[at : at + len(known)] = np.arange(len(known))[:, None] == indices
            at += len(known)
        return np.ascontiguousarray(columns.T)


def is_held_out(batch: pl.DataFrame, share: float) -> Flags:
    """Held-out rows are spread evenly through the log, with no period, and depend on no seed."""
    return (batch[ROW].to_numpy().astype(np.uint32) + np.uint32(1)) * _GOLDEN < share * 2.0**32


def _present(table: LogTable, batch: pl.DataFrame, column: str) -> pl.Series:
    text = table.text(column)
    return batch.select(pl.when(~text.is_in(_MISSING)).then(text))[column]


def _indices(table: LogTable, batch: pl.DataFrame, column: str, known: list[str]) -> pl.Series:
    """Each cell's index in `known`, or null."""
    names = table.text(column).cast(pl.Enum(known), strict=False)
    return batch.select(names.to_physical().cast(pl.Int32))[column]


def _rewards(table: LogTable, batch: pl.DataFrame) -> tuple[Array, Array]:
    rewards, propensities = (table.numbers(batch, name) for name in ("reward", "propensity"))
    for name, right, cause in (
        ("reward", rewards.is_finite(), "is not a number"),
        ("propensity", propensities.is_between(1e-100, 1), "is not above 0 and at most 1"),
    ):
        if not (right := right.fill_null(False)).all():
            raise table.error(batch, ~right, name, cause)
    return rewards.to_numpy(writable=True), propensities.to_numpy(writable=True)
