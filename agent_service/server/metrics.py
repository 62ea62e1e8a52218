"""The agent service's Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from agent_service.server.manager import GOING, Manager


def collect(manager: Manager) -> Iterator[Metric]:
    records = manager.records()
    statuses = Counter(record["status"] for record in records)
    runs = GaugeMetricFamily("stepwire_runs", "Runs, by status.", labels=["status"])
    for status in (*GOING, "finished", "interrupted", "failed"):
        runs.add_metric([status], statuses[status])
    steps = GaugeMetricFamily(
        "stepwire_run_steps", "Steps of each run that is going.", labels=["run"]
    )
    for record in records:
        if record["status"] in GOING:
            steps.add_metric([record["name"]], record["steps"])
    rewards = CounterMetricFamily("stepwire_rewards", "Rewards, by their fate.", labels=["fate"])
    for fate in "counted", "repeated", "late", "unknown":
        rewards.add_metric([fate], manager.counts[fate])
    yield from (runs, steps, rewards)
    yield CounterMetricFamily(
        "stepwire_decisions", "Rows served by Act.", manager.counts["decisions"]
    )
