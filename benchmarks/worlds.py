"""`stepwire train NAME` over gRPC with no other flag, and then the same learner with one copy.

A run that takes over 15 seconds is measured once.
"""

from agent_service.viz.report import quantity
from benchmarks.harness import Table, median, stepwire
from env_service.registry import BUILT_IN


def run() -> Table:
    yield "world", "learner", "steps", "copies", "steps/s", "peak MB", "one copy, steps/s"
    for name in BUILT_IN:
        command = f"train {name} --episodes 0"
        stepwire(f"{command} --steps 2000")  # compiles what the slow, planning runs need
        if (facts := stepwire(command))["seconds"] < 15:
            facts = median(lambda command=command: stepwire(command))
        plan = facts["settings"]
        alone = f"{command} --algorithm {plan['algorithm']} --copies 1 --steps 2000"
        yield (
            name,
            ", ".join(plan[key] for key in ("algorithm", "features") if key in plan),
            *map(quantity, (facts["steps"], plan["copies"], facts["steps_per_second"])),
            f"{facts['megabytes']:.0f}",
            quantity(median(lambda alone=alone: stepwire(alone))["steps_per_second"]),
        )
