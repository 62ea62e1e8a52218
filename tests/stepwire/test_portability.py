"""Importing and serving need nothing that Windows lacks."""

import subprocess
import sys

WITHOUT_POSIX = """
import importlib, importlib.util, pathlib, signal, sys
import psutil  # it picks a module for this platform, which may use these

sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "pwd", "grp"]))
del signal.SIGHUP
"""

IMPORT_EVERYTHING = """
for package in "stepwire", "env_service", "agent_service":
    root = pathlib.Path(importlib.util.find_spec(package).origin).parent
    for path in sorted(root.rglob("*.py")):
        if path.stem not in ("__main__", "sb3"):  # which needs its extra
            name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
            importlib.import_module(name.removesuffix(".__init__"))
"""

SERVE_ONE_STEP = """
import env_service, stepwire
from stepwire.core.process import run_as_service

run_as_service()
with env_service.Server(listen="127.0.0.1:0") as server:
    with stepwire.make("gridworld", at=server.address, layout="cliff") as env:
        assert env.reset() == (36, {})
        assert env.step(3) == (36, -100, False, False, {})
"""


def test_a_step_is_served_and_every_module_imports_without_posix():
    program = WITHOUT_POSIX + SERVE_ONE_STEP + IMPORT_EVERYTHING
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
