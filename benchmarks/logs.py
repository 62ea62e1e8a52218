"""A policy estimated on every row of a click log with 16 features."""

from pathlib import Path

import polars as pl

from benchmarks.harness import Table, stepwire
from tests.helpers import write_log


def run() -> Table:
    yield "command", "rows", "file", "seconds", "peak MB"
    million = pl.read_parquet(write_log("1.parquet", 1_000_000))
    pl.concat([million] * 10).write_parquet("10.parquet")
    pl.concat([million] * 10).write_csv("10.csv")
    million.write_csv("1.csv")
    for command, name in (
        ("train", "1.csv"),
        ("evaluate", "1.csv"),
        ("evaluate", "10.csv"),
        ("evaluate", "10.parquet"),
    ):
        words = "train ads-log --out run" if command == "train" else "evaluate run --set holdout=1"
        facts = stepwire(f"{words} --set log={name}")
        path = Path(name)
        size = f"{path.suffix[1:]}, {path.stat().st_size / 1e6:,.0f} MB"
        yield (
            f"`{command}`",
            f"{path.stem}M",
            size,
            f"{facts['wall']:.1f}",
            f"{facts['megabytes']:.0f}",
        )
