"""`stepwire agent`."""

import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from agent_service.cli.flags import Address, Repeatable
from agent_service.client import DEFAULT_ADDRESS
from agent_service.config.registry import register
from agent_service.server.dashboard.app import Dashboard
from agent_service.server.directory import Directory
from agent_service.server.manager import Manager
from agent_service.server.scheduler import MAX_RUNNING, Scheduler
from agent_service.server.servicer import Servicer
from agent_service.server.store import Store
from stepwire.core import process
from stepwire.core.process import log
from stepwire.errors import StepwireError
from stepwire.net.listener import Listener
from stepwire.net.web import WebServer
from stepwire.v1 import agent_pb2
from stepwire.v1.agent_pb2_grpc import add_AgentServiceServicer_to_server

_STREAMS = 64
_DEMOS = {
    "gridworld": ({}, 1_000_000_000),
    "ads": ({}, 40_000_000),
    "robot": ({"reward": "travel"}, 40_000_000),
}
"""Each one's options, and a budget that lasts long enough to watch."""


def agent(
    *,
    listen: Annotated[str, Parameter(metavar="HOST:PORT")] = DEFAULT_ADDRESS,
    http: Annotated[str, Parameter(metavar="HOST:PORT")] = "127.0.0.1:8080",
    data: Annotated[Path, Parameter(metavar="DIR")] = Path("runs"),
    at: Annotated[Repeatable, Parameter(metavar="HOST:PORT")] = (),
    max_running: Annotated[int, Parameter(validator=validators.Number(gte=1))] = MAX_RUNNING,
    patience: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 60.0,
    page_at: Address = None,
    algorithm: Annotated[Repeatable, Parameter(metavar="NAME=MODULE:CLASS")] = (),
    demo: Annotated[bool, Parameter(show_default=False)] = False,
) -> None:
    """Keep runs, serve their policies, and show them on a page.

    Args:
        listen: Where gRPC clients connect.
        http: Where the page and the metrics are served.
        data: The folder of runs.
        at: An environment service that runs may use. Repeatable. Default: private ones.
        max_running: Runs that learn at once. Others queue.
        patience: Seconds that a run waits for an environment service that is down.
        page_at: Where browsers reach the page, if that is another name or port than --http.
        algorithm: A learner of your own that runs may use, by this name. Repeatable.
        demo: Start a run on each demonstration world that has not had one.
    """
    process.run_as_service()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        listener, web = Listener(listen, _STREAMS), WebServer(http)
        store = Store(data, register(algorithm))
        manager = Manager(store, Directory(at, patience), Scheduler(max_running, store.trust))
        stack.callback(manager.close)
        add_AgentServiceServicer_to_server(Servicer(manager, listener.streams), listener.grpc)
        manager.resume_wanted()
        dashboard = Dashboard(manager, web, page_at)
        stack.callback(web.stop)
        listener.start(agent_pb2.DESCRIPTOR.services_by_name["AgentService"].full_name)
        stack.callback(listener.stop, 0.5)
        log.info("the page is at %s", dashboard.link)
        log.info("listening on %s", listener.address)
        try:
            if demo:
                _start_demos(manager)
        except StepwireError as error:
            log.error("no demonstration runs: %s", error)
        threading.Event().wait()


def _start_demos(manager: Manager) -> None:
    """Start a run, once, on each environment that a service's owner added, or else on `_DEMOS`."""
    marker = manager.store.folder / ".demonstrated"
    done = marker.read_text().splitlines() if marker.exists() else []
    custom = [listing.name for listing in manager.directory.listings() if not listing.built_in]
    for name in [each for each in custom or _DEMOS if each not in done]:
        options, steps = _DEMOS.get(name, ({}, None))
        try:
            if manager.directory.service(name).describe(name, options).device:
                log.info("%s is a real device: start its run yourself, from the page", name)
                continue
            manager.start(name, options, {"steps": steps})
        except StepwireError as error:
            log.error("%s cannot start: %s", name, error)
            continue
        with marker.open("a") as file:
            print(name, file=file)
