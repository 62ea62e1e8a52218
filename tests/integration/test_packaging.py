"""Stepwire works once installed outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests import reference
from tests.conftest import ROOT


def build_wheel():
    subprocess.run([sys.executable, "-m", "build", "-q", "--wheel", "-o", ".", ROOT], check=True)
    return next(Path().glob("*.whl")).absolute()


def test_the_wheel_holds_all_three_packages_and_the_contract():
    names = zipfile.ZipFile(build_wheel()).namelist()
    assert {"env_service/transport/server.py", "agent_service/loop.py"} <= set(names)
    assert "stepwire/proto/stepwire/v1/environment.proto" in names


@pytest.mark.soak
@pytest.mark.parametrize(
    "source", [build_wheel, lambda: f"git+{ROOT.as_uri()}"], ids=["wheel", "git"]
)
def test_an_installed_stepwire_trains(source):
    subprocess.run([sys.executable, "-m", "venv", "elsewhere"], check=True)
    clean = {
        key: value
        for key, value in os.environ.items()
        if key not in ("PYTHONPATH", "NUMBA_CACHE_DIR")
    }
    subprocess.run(["elsewhere/bin/pip", "install", "-q", source()], check=True, env=clean)
    shown = subprocess.check_output(["elsewhere/bin/stepwire", "train", "gridworld"], env=clean)
    assert reference.WATER_ARROWS in shown.decode()
