"""An agent service behind the same calls as `api`, so that the commands serve both."""

import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from agent_service.client import Agent, Record
from agent_service.config.settings import ResolvedSettings
from agent_service.runs.run import Run
from agent_service.runs.trust import UntrustedError
from agent_service.sources.registry import source_class
from agent_service.viz.progress import Display
from stepwire.client.service import Options
from stepwire.errors import InvalidInputError, StepwireError


class Remote:
    """A RUN_DIR is a run's name on the agent. Ctrl-C stops the run there."""

    def __init__(self, address: str) -> None:
        self._address, self._agent = address, Agent(address)
        self._scratch = tempfile.TemporaryDirectory()

    def train(self, env: str, options: Options, **keywords: Any) -> Run:
        keywords["name"] = str(keywords.pop("out") or "")
        keywords["start_from"] = str(keywords["start_from"] or "")
        keywords["recorded"] = [*map(str, keywords["recorded"])]
        return self._follow(self._agent.start(env, {**options}, **_for_agent(keywords)))

    def resume(self, run: Path, steps: int | None, **endpoint: Any) -> Run:
        if name := min(_for_agent(endpoint), default=None):
            raise InvalidInputError(f"an agent chooses where its runs go on: leave out {name}")
        return self._follow(self._agent.resume(str(run), steps))

    def evaluate(self, run: Path, options: Options, **keywords: Any) -> dict[str, Any]:
        return self._agent.evaluate(str(run), {**options}, **_for_agent(keywords))

    def _follow(self, started: Record) -> Run:
        """A live run never ends, so it is left going."""
        record, name = started, started["name"]
        live = source_class(started["environment"]).is_endless
        try:
            with closing(Display()) as display:
                for record in () if live else self._agent.watch(name):
                    settings = ResolvedSettings.parse(record["settings"], "setting")
                    display.show(settings, record["steps"], record["seconds"], record["curve"])
        except KeyboardInterrupt as interrupt:
            self._agent.stop(name)
            interrupt.add_note(f"what was learned is saved as {name} on {self._address}")
            raise
        if not live and (record["status"] != "finished" or record["error"]):
            raise StepwireError(record["error"] or f"{name} was stopped on {self._address}")
        run = Run.open(self._agent.fetch(name, Path(self._scratch.name, "run")))
        with suppress(UntrustedError):
            run.policy  # noqa: B018 - read it before the path becomes the run's name
        run.path = Path(name)
        return run


def _for_agent(keywords: dict[str, Any]) -> dict[str, Any]:
    keywords = {name: value for name, value in keywords.items() if name != "trust" or value}
    reserved = {"in_process", "image", "await_device", "timeout", "patience", "trust"}
    if keywords.pop("callbacks", None):
        raise InvalidInputError("an agent has its dashboard in place of --tensorboard")
    for name in keywords.keys() & reserved:
        raise InvalidInputError(f"whoever starts an agent decides that: leave out {name}")
    return keywords
