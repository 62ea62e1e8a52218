"""The environment service's Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from env_service.runtime.service import Service


def collect(service: Service) -> Iterator[Metric]:
    yield GaugeMetricFamily("stepwire_sessions", "Sessions that are open.", len(service.sessions))
    failed = GaugeMetricFamily(
        "stepwire_stop_failed", "1 while a device's stop() is failing.", labels=["environment"]
    )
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
