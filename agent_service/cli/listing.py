"""`stepwire list`."""

import json
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.table import Table

from agent_service.sources.registry import LOCAL, local_listing, options_of
from stepwire.cli.flags import AtFlag, JsonFlag, SetFlag
from stepwire.client.service import Options, Service
from stepwire.core.options import parse_options
from stepwire.core.own import own_by_name


def list_environments(
    env: str = "", /, *, options: SetFlag = (), at: AtFlag = None, as_json: JsonFlag = False
) -> None:
    """List the environments that a service offers, or describe one with its options."""
    if env in LOCAL:
        it = local_listing(env)
        facts: dict[str, Any] = {"name": env, "summary": it.summary, "options": options_of(it)}
    else:
        with Service.connect(at, own=own_by_name(env), in_process=not at) as service:
            facts = _describe(service, env, parse_options(options)) if env else _list(service, at)
    if as_json:
        print(json.dumps(facts))
    elif env:
        listed = facts.pop("options")
        _print_table((key.replace("_", " "), value) for key, value in facts.items())
        print("\noptions (--set KEY=VALUE):" if listed else "\nno options")
        _print_table((each["name"], each["default"], each["help"]) for each in listed)
    else:
        _print_table((each["name"], each["summary"]) for each in facts["environments"])


def _list(service: Service, at: str | None) -> dict[str, Any]:
    """With no address, the learner's own are listed too, ahead of the many games and gym ids."""
    rows = [(each.name, each.summary, each.built_in) for each in service.listings()]
    if not at:
        rows += [(name, local_listing(name).summary, True) for name in LOCAL]
        rows.sort(key=lambda row: ":" in row[0])
    keys = "name", "summary", "built_in"
    return {"environments": [dict(zip(keys, row, strict=True)) for row in rows]}


def _describe(service: Service, name: str, options: Options) -> dict[str, Any]:
    description = service.describe(name, service.read_files(name, options))
    listing = service.listings(name)[0]
    return {
        "name": name,
        "summary": listing.summary,
        "observations": str(description.observation_space),
        "actions": str(description.action_space),
        "discount": description.discount,
        "time_limit": description.time_limit or None,
        "most_copies": description.widest_batch,
        "options": options_of(listing),
    }


def _print_table(rows: Iterable[Iterable[Any]]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    for row in rows:
        table.add_row(*("-" if cell is None else str(cell) for cell in row))
    Console(markup=False, highlight=False, emoji=False).print(table)
