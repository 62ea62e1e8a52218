"""Carries out one of an agent's runs, in a process of its own, so that it can harm no other.

It takes the run's folder, an `Endpoint` as JSON, and the modules that it may import. It saves and
stops when its standard input closes.
"""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agent_service.runs.run import Run
from agent_service.runs.storage import holding
from agent_service.sources.registry import open_source
from agent_service.training import launch
from agent_service.viz import report
from stepwire.client.replicas import Endpoint
from stepwire.core import process, terminal
from stepwire.core.process import log
from stepwire.errors import StepwireError, UnreachableError, out_of_memory


@contextmanager
def as_child() -> Iterator[None]:
    """Run behind the agent's own work, such as Act, and stop when it closes standard input."""

    def wait_for_the_agent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    if sys.platform != "win32":
        os.nice(5)
    terminal.escape_output()
    try:
        process.run_as_service()
        threading.Thread(target=wait_for_the_agent, daemon=True).start()
        yield
    except KeyboardInterrupt:
        sys.exit(130)


def _work(run: Run, endpoint: Endpoint) -> None:
    give_up = time.monotonic() + endpoint.patience
    with open_source(run.environment, endpoint) as source:
        while True:
            try:
                options, problem = source.describe(run.options, run.settings)
                if not run.steps:
                    source.check_bounded(options, problem)
                return launch.carry_out(run, source)
            except UnreachableError:
                if run.status != "queued" or time.monotonic() > give_up:
                    raise
                time.sleep(0.5)  # the environment service may be starting too


def main(folder: Path, endpoint: Endpoint, trust: list[str]) -> None:
    with as_child(), holding(folder, wait=True):  # the last agent's worker may still be saving
        run = Run.open(folder, trust)
        run.status = "queued"
        try:
            _work(run, endpoint)
        except (StepwireError, OSError, MemoryError) as error:
            cause = out_of_memory(error) if isinstance(error, MemoryError) else str(error)
            run.status, run.error = "failed", cause
            log.error("%s failed: %s", folder.name, cause, extra={"facts": {"run": folder.name}})
            run.save_record()
        else:
            lines = "\n".join(report.run_lines(run))
            log.info("%s finished\n%s", folder.name, lines, extra={"facts": {"run": folder.name}})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Endpoint(**json.loads(sys.argv[2])), sys.argv[3:])
