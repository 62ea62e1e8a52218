"""The environment service's Prometheus metrics."""

from collections.abc import Iterator
from functools import partial

from prometheus_client import make_asgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from env_service.runtime.service import Service
from stepwire.core.process import log
from stepwire.net.security import Security
from stepwire.net.web import WebServer, metrics_registry


def serve_metrics(service: Service, address: str, security: Security | None) -> WebServer:
    web = WebServer(address, security)
    web.start(make_asgi_app(metrics_registry(partial(_collect, service))))
    log.info("metrics at %s://%s/metrics", web.scheme, web.address)
    return web


def _collect(service: Service) -> Iterator[Metric]:
    yield GaugeMetricFamily("stepwire_sessions", "Sessions that are open.", len(service.sessions))
    text = "1 while a device's stop() is failing."
    failed = GaugeMetricFamily("stepwire_stop_failed", text, labels=["environment"])
    for environment, guard in service.guards.copy().items():
        failed.add_metric([environment], bool(guard.failure))
    yield failed
    for name, text, counts in (
        ("steps", "Steps run, over all copies.", service.steps),
        ("failures", "Sessions that ended because the environment failed.", service.failures),
    ):
        family = CounterMetricFamily(f"stepwire_{name}", text, labels=["environment"])
        for environment, count in list(counts.items()):
            family.add_metric([environment], count)
        yield family
