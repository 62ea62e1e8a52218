"""The JSON that the page reads, and the requests that it makes."""

import io
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import Base64Bytes, BaseModel

from agent_service.config.registry import ALGORITHMS, PREDICTION
from agent_service.runs.metrics import Metrics
from agent_service.server.manager import Manager
from agent_service.server.store import zipped
from agent_service.sources.registry import LOCAL, local_listing, options_of, source_class
from agent_service.viz import animation
from agent_service.viz.grids import MOVES, map_of
from agent_service.viz.report import json_numbers
from stepwire.cli.operate import CONTROLS, device_state
from stepwire.core.files import File
from stepwire.core.options import parse_value
from stepwire.errors import NotReadyError, StepwireError

_WIDEST_MAP = 160  # cells along a side; a larger map is sampled
_LISTED = "name", "environment", "status", "error", "created", "steps", "seconds"


class Upload(BaseModel):
    name: str
    content: Base64Bytes


class NewRun(BaseModel):
    """Values are as a person typed them."""

    environment: str
    name: str = ""
    options: dict[str, str] = {}
    files: dict[str, Upload] = {}
    settings: dict[str, str] = {}


def routes(manager: Manager) -> APIRouter:
    router, directory, store = APIRouter(), manager.directory, manager.store
    rendering = threading.Lock()

    @router.get("/runs")
    def list_runs() -> Response:
        return JSONResponse([_summary(record) for record in manager.records()])

    @router.post("/runs")
    def start(new: NewRun) -> Any:
        options = {key: parse_value(text) for key, text in new.options.items()}
        settings = {key: parse_value(text) for key, text in new.settings.items()}
        options |= {key: File(upload.name, upload.content) for key, upload in new.files.items()}
        return manager.start(new.environment, options, settings, name=new.name)

    @router.get("/runs/{name}")
    def get_run(name: str) -> Response:
        record = manager.with_curve(manager.record(name))
        metrics = {key: json_numbers(it) for key, it in Metrics.read(store.path(name)).items()}
        charts = {"curve": json_numbers(record["curve"]), "metrics": metrics}
        return JSONResponse(record | _summary(record) | charts)

    @router.get("/runs/{name}/world")
    def get_description(name: str) -> Any:
        """What never changes about a run."""
        run = store.open(name)
        description = run.description
        return {
            "options": {k: getattr(value, "name", value) for k, value in run.options.items()},
            "grid": bool(description.grid),
            "film": "rgb_array" in description.render_modes and not description.exclusive,
            "live": source_class(run.environment).is_endless,
        }

    router.post("/runs/{name}/stop")(manager.stop)
    router.delete("/runs/{name}")(manager.delete)

    @router.post("/runs/{name}/resume")
    def resume(name: str, steps: Annotated[int, Body(embed=True, ge=0)] = 0) -> Any:
        return manager.resume(name, steps)

    @router.get("/runs/{name}/policy.zip")
    def download(name: str) -> Response:
        return StreamingResponse(zipped(store.open_with_policy(name)), media_type="application/zip")

    @router.get("/runs/{name}/map")
    def get_map(name: str) -> Response:
        if not (grid := map_of(store.open_with_policy(name).policy)):
            raise NotReadyError(f"{name} is not on a grid")
        every = math.ceil(max(grid.cells.shape) / _WIDEST_MAP)
        cells, values, moves = (array[::every, ::every] for array in grid)
        arrows = [[MOVES.get(move, "") for move in row] for row in moves]
        shown = {"cells": cells.tolist(), "values": json_numbers(values), "arrows": arrows}
        return JSONResponse(shown)

    @router.get("/runs/{name}/episode.gif")
    def get_episode(name: str, seed: Annotated[int, Query(ge=0, lt=2**31)] = 0) -> Response:
        run, gif = store.open_with_policy(name), io.BytesIO()
        if source_class(run.environment).is_logged:
            raise NotReadyError(f"{run.environment} draws no pictures")
        with rendering:
            animation.save_episode(run, directory.service(run.environment), seed, gif)
        return Response(gif.getvalue(), media_type="image/gif")

    @router.get("/environments")
    def list_environments() -> Any:
        local = [local_listing(name) for name in LOCAL if not source_class(name).reads_local_files]
        listed = [{"name": it.name, "summary": it.summary} for it in directory.listings() + local]
        names = [name for name in ALGORITHMS if name != PREDICTION]  # the form sends no policy file
        return {"environments": listed, "algorithms": [*names, *store.algorithms]}

    @router.get("/environments/{name:path}")
    def get_options(name: str) -> Any:
        return options_of(local_listing(name) if name in LOCAL else directory.listing(name))

    @router.get("/devices")
    def list_devices() -> Any:
        found = []
        with suppress(StepwireError):
            for address, service in directory.offering("") if directory.addresses else ():
                for name in (each.name for each in service.listings() if not each.built_in):
                    with suppress(StepwireError):  # it is not a device
                        state = device_state(service.operate(name))
                        found.append({"name": name, "at": address} | state)
        return found

    @router.post("/devices")
    def operate(
        name: Annotated[str, Body()],
        at: Annotated[str, Body()],
        order: Annotated[Literal["stop", "release"], Body()],
    ) -> Any:
        services = directory.replicas_at(at)
        with ThreadPoolExecutor(len(services) or 1) as pool:  # no stop waits for another device's
            calls = [pool.submit(each.operate, name, CONTROLS[order]) for each in services]
        return [device_state(each.result()) for each in calls]

    return router


def _summary(record: dict[str, Any]) -> dict[str, Any]:
    return {key: record[key] for key in _LISTED} | {
        "algorithm": record["settings"].get("algorithm"),
        "budget": record["settings"].get("steps"),
        "mean_return": record["score"].get("mean_return"),
    }
