"""Prints reference.md from the code: `make reference`."""

import ast
import inspect
from collections.abc import Iterable, Iterator
from itertools import pairwise
from textwrap import dedent

from agent_service.algorithms.dqn import DQN
from agent_service.algorithms.sac import SAC
from agent_service.cli.flags import Where
from agent_service.config.settings import Settings
from agent_service.neural.learner import NeuralLearner
from agent_service.sources.registry import LOCAL, options_module
from env_service.adapters.gymnasium.metadata import EnvMetadata
from env_service.adapters.open_spiel.games import GameOptions
from env_service.registry import BUILT_IN, Registry
from stepwire.cli import COMMANDS
from stepwire.conformance.rules import RULES
from stepwire.core.validation import Fields
from stepwire.net.security import Security


def table(title: str, header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = (" | ".join(" ".join(str(cell).split()) for cell in line) for line in lines)
    return f"{title}\n\n" + "".join(f"| {line} |\n" for line in cells)


def fields(title: str, model: type[Fields], prefix: str = "", base: type[Fields] = Fields) -> str:
    def row(name: str) -> list[object]:
        field = model.model_fields[name]
        default = "" if field.default in (None, ()) else field.default
        name = prefix + name.strip("_").replace("_", "-") if prefix else name
        return [f"`{name}`", "required" if field.is_required() else default, field.description]

    own = (name for name in model.model_fields if name not in base.model_fields)
    return table(title, ["Name", "Default", "Meaning"], map(row, own))


def variables() -> Iterator[list[str]]:
    for field, after in pairwise(ast.parse(dedent(inspect.getsource(Security))).body[0].body):
        if isinstance(field, ast.AnnAssign):
            yield [f"`STEPWIRE_{field.target.id.upper()}`", after.value.value]


def sections() -> Iterator[str]:
    yield "# Reference\n\nGenerated from the code. `stepwire COMMAND --help` gives flags.\n"
    yield table(
        "## Commands", ["Command", "Does"], ([f"`{k}`", text] for k, (_, text) in COMMANDS.items())
    )
    yield fields(
        "## Settings\n\nIn Python, each is a keyword with `_` for `-`; `--lambda` is `lambda_`.",
        Settings,
        "--",
    )
    shared = NeuralLearner.Hyperparameters
    yield fields("## Hyperparameters\n\nThose of both networks.", shared, "--hyper.")
    for name, learner in ("dqn", DQN), ("sac", SAC):
        yield fields(f"### {name}", learner.Hyperparameters, "--hyper.", shared)
    yield fields("## Where the environment is", Where, "--")
    yield "## Options\n"
    for name in BUILT_IN:
        entry = Registry({}).entry(name)
        yield (
            fields(f"### {name}\n\n{entry.summary}", entry.options)
            if entry.options.model_fields
            else f"### {name}\n\n{entry.summary} It has no options.\n"
        )
    yield fields("### game:NAME\n\nA game's own numeric parameters are options too.", GameOptions)
    for name in LOCAL:
        module = options_module(name)
        yield fields(f"### {name}\n\n{module.SUMMARY}", module.Options)
    yield fields(f"## What an environment can declare\n\n{EnvMetadata.__doc__}", EnvMetadata)
    yield table("## Security variables", ["Variable", "Meaning"], variables())
    yield table(
        "## The rules of `stepwire check`",
        ["Rule", "To pass it"],
        ([f"`{r.name}`", r.fix] for r in RULES),
    )


if __name__ == "__main__":
    print(*sections(), sep="\n", end="")
