"""`stepwire runs`."""

import json
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from agent_service.client import DEFAULT_ADDRESS, Agent, Record
from stepwire.cli.flags import JsonFlag
from stepwire.errors import InvalidInputError


def runs(
    action: Literal["list", "watch", "stop", "delete", "fetch"] = "list",
    name: str = "",
    /,
    *,
    agent: Annotated[str, Parameter(metavar="HOST:PORT")] = DEFAULT_ADDRESS,
    out: Annotated[Path | None, Parameter(metavar="RUN_DIR")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List an agent service's runs, or watch, stop, delete or fetch one.

    `train`, `resume` and `evaluate` take --agent too.

    Args:
        name: The run's name.
        agent: The agent service.
        out: For fetch: a new folder for the policy. Default: the run's name.
    """
    if bool(name) == (action == "list"):
        raise InvalidInputError(f"{action} takes {'no' if name else 'a'} run's name")
    with Agent(agent) as client:
        match action:
            case "list":
                found = client.runs()
                table = "\n".join(map(_line, found)) or "no runs"
                print(json.dumps({"runs": found}) if as_json else table)
            case "watch":
                for record in client.watch(name):
                    line = json.dumps(record | {"curve": []}) if as_json else _line(record)
                    print(line, flush=True)
            case "stop":
                record = client.stop(name)
                print(json.dumps(record) if as_json else _line(record))
            case "delete":
                client.delete(name)
            case "fetch":
                print(client.fetch(name, out or name))


def _line(run: Record) -> str:
    mean = run["score"].get("mean_return")
    score = "" if mean is None else f"return {mean:.5g}"
    return f"{run['name']:32} {run['status']:12}{run['steps']:>16,} steps  {run['error'] or score}"
