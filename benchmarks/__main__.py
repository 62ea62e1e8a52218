"""python -m benchmarks [NAME]...: run these benchmarks, or all. Prints Markdown tables."""

import sys
from contextlib import chdir
from importlib import import_module
from tempfile import TemporaryDirectory

NAMES = [
    "headline", "race", "interfaces", "maps", "latency", "vectors", "replicas", "worlds",
    "simulators", "bandits", "algorithms", "features", "networks", "logs", "serving", "startup",
]  # fmt: skip


def main() -> None:
    chosen = sys.argv[1:] or NAMES
    if strangers := set(chosen) - set(NAMES):
        sys.exit(f"no benchmark is named {strangers.pop()}; choose from {', '.join(NAMES)}")
    for name in chosen:
        benchmark = import_module(f"benchmarks.{name}")
        print(f"\n## {name}\n\n{benchmark.__doc__}\n")
        with TemporaryDirectory() as folder, chdir(folder):
            for number, row in enumerate(benchmark.run()):
                print("|", " | ".join(map(str, row)), "|", flush=True)
                if not number:
                    print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
