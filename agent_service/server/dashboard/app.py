"""Serves the page, the JSON behind it, and the agent's metrics."""

import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from hmac import compare_digest
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from agent_service.server.dashboard.routes import routes
from agent_service.server.manager import GOING, Manager
from stepwire.core import limits
from stepwire.errors import RefusedError, StepwireError
from stepwire.net.channels import split_address
from stepwire.net.web import WebServer, metrics_registry

_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "NOT_FOUND": 404,
    "FAILED_PRECONDITION": 409,
    "RESOURCE_EXHAUSTED": 429,
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_SIGN_IN = "/api/sign-in"
_MOST_SIGNED_IN = 100  # browsers
_SIGN_IN_BYTES = 4096


class Dashboard:
    """Where there is a token, a browser trades it for a key that is good for this page alone.

    `link` holds a code that does the same, once, so the token itself never has to be printed.
    """

    def __init__(self, manager: Manager, web: WebServer, page_at: str | None) -> None:
        self._security, self._keys = web.security, deque[str](maxlen=_MOST_SIGNED_IN)
        self._code = secrets.token_urlsafe(16) if web.security.token else ""
        fragment = f"#code={self._code}" if self._code else ""
        self.link = f"{web.scheme}://{page_at or web.address}/{fragment}"
        app = FastAPI(openapi_url=None)
        app.middleware("http")(_limit_and_harden)
        app.exception_handler(StepwireError)(_explain)
        app.exception_handler(RequestValidationError)(_explain)
        app.post(_SIGN_IN)(self._sign_in)
        app.include_router(routes(manager), prefix="/api")
        metrics = partial(generate_latest, metrics_registry(partial(_collect_metrics, manager)))
        app.get("/metrics")(lambda: Response(metrics(), media_type=CONTENT_TYPE_LATEST))
        app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
        web.start(app, [split_address(page_at)[0]] if page_at else [], self._is_open)

    def _is_open(self, path: str, secret: str) -> bool:
        public = path == _SIGN_IN or not path.startswith(("/api/", "/metrics"))
        return public or any(compare_digest(secret.encode(), k.encode()) for k in list(self._keys))

    async def _sign_in(self, secret: Annotated[str, Body(embed=True)]) -> dict[str, str]:
        if self._code and compare_digest(secret.encode(), self._code.encode()):
            self._code = ""
        elif not self._security.admits(secret):
            raise RefusedError("that is not the token, or the link has been used")
        self._keys.append(secrets.token_urlsafe(32))
        return {"key": self._keys[-1]}


async def _limit_and_harden(
    request: Request, proceed: Callable[[Request], Awaitable[Response]]
) -> Response:
    most = _SIGN_IN_BYTES if request.url.path == _SIGN_IN else 2 * limits.FILE_BYTES
    length = int(request.headers.get("content-length", 0))
    if length > most or "transfer-encoding" in request.headers:
        return JSONResponse({"error": f"a request needs a length, of at most {most:,} bytes"}, 413)
    response = await proceed(request)
    response.headers.update(_HEADERS)
    return response


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        return JSONResponse({"error": f"{problem['loc'][-1]}: {problem['msg']}"}, 400)
    return JSONResponse({"error": str(error)}, _STATUSES.get(getattr(error, "status", ""), 502))


def _collect_metrics(manager: Manager) -> Iterator[Metric]:
    records, counts = manager.records(), manager.counts
    runs = GaugeMetricFamily("stepwire_runs", "Runs, by status.", labels=["status"])
    for status in (*GOING, "finished", "interrupted", "failed"):
        runs.add_metric([status], sum(record["status"] == status for record in records))
    steps = GaugeMetricFamily(
        "stepwire_run_steps", "Steps of each run that is going.", labels=["run"]
    )
    for record in records:
        if record["status"] in GOING:
            steps.add_metric([record["name"]], record["steps"])
    rewards = CounterMetricFamily("stepwire_rewards", "Rewards, by their fate.", labels=["fate"])
    for outcome in "counted", "repeated", "late", "unknown":
        rewards.add_metric([outcome], counts[outcome])
    yield from (runs, steps, rewards)
    yield CounterMetricFamily("stepwire_decisions", "Rows served by Act.", counts["decisions"])
