"""A sweep's ranking, as a table and as a plot."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agent_service.evaluation.intervals import interval
from agent_service.runs.run import read_record
from agent_service.sweep.trials import Variant
from agent_service.viz.charts import BLUE, new_chart
from stepwire.core.csv_files import write_csv

Row = dict[str, Any]

_MOST_PLOTTED = 40


def rank(variants: Sequence[Variant], folders: Sequence[Sequence[Path]]) -> tuple[str, list[Row]]:
    """The measure, and a row for each variant, best first. Any with failed seeds come last."""
    scores = [[read_record(path)["score"] for path in paths] for paths in folders]
    finished = [score for seeds in scores for score in seeds if "episodes" in score]
    same_goal = not {"gamma", "objective", "horizon"} & variants[0].choices.keys()
    same_limit = len({score.get("exact_time_limit") for score in finished}) <= 1
    measures = ("exact_value" if same_limit else "value_within_limit", "score") if same_goal else ()
    shared = (name for name in measures if all(score.get(name) is not None for score in finished))
    measure = next(shared, "mean_return")
    rows: list[Row] = []
    for variant, seeds, paths in zip(variants, scores, folders, strict=True):
        values = np.array([score[measure] for score in seeds if score.get(measure) is not None])
        mean, span = (values.mean(), interval(values)) if len(values) else (None, None)
        row = {"label": variant.label, "choices": variant.choices, "mean": mean, "interval": span}
        rows.append(row | {"failed": len(seeds) - len(values), "runs": [*map(str, paths)]})
    rows.sort(key=lambda row: (row["failed"], math.inf if row["mean"] is None else -row["mean"]))
    return measure, rows


def lines(measure: str, rows: Sequence[Row]) -> Iterator[str]:
    yield f"rank  {measure.replace('_', ' '):>12}  {'95% over seeds':24}  settings"
    for number, row in enumerate(rows, start=1):
        mean = "-" if row["mean"] is None else f"{row['mean']:.5g}"
        span = "{:.5g} to {:.5g}".format(*row["interval"]) if row["interval"] else "-"
        failed = f"  ({row['failed']} failed)" if row["failed"] else ""
        yield f"{number:4}  {mean:>12}  {span:24}  {row['label']}{failed}"


def save(folder: Path, title: str, measure: str, rows: Sequence[Row]) -> None:
    header = "rank", *rows[0]["choices"], measure, "low", "high", "failed"
    cells = []
    for number, row in enumerate(rows, start=1):
        low, high = row["interval"] or ("", "")
        cells.append([number, *row["choices"].values(), row["mean"], low, high, row["failed"]])
    write_csv(folder / "ranking.csv", header, cells)
    _plot(folder / "ranking.png", title, measure, rows)


def _plot(path: Path, title: str, measure: str, rows: Sequence[Row]) -> None:
    shown = [row for row in rows if row["mean"] is not None][:_MOST_PLOTTED][::-1]
    figure, axes = new_chart(title, (8, 1.4 + 0.35 * len(shown)))
    means, heights = [row["mean"] for row in shown], range(len(shown))
    halves = [row["interval"][1] - row["mean"] if row["interval"] else 0 for row in shown]
    axes.errorbar(means, heights, xerr=halves, fmt="o", color=BLUE, capsize=3)
    axes.set_yticks(heights, [row["label"][:60] for row in shown], parse_math=False)
    axes.set_xlabel(f"{measure.replace('_', ' ')}, with its 95% interval over seeds")
    axes.set_ylim(-0.6, len(shown) - 0.4)
    axes.grid(axis="x", alpha=0.25)
    figure.savefig(path)
