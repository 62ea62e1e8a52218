"""Real containers, on the real engine."""

import hashlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import closing
from functools import cache
from pathlib import Path

from agent_service import Agent
from stepwire.health import is_serving
from stepwire.net.channels import Channel
from stepwire.net.security import Security
from tests.processes import free_address, wait_until

ROOT = Path(__file__).parent.parent
USERS_BASE = "python:3.12-slim"


def succeeds(*command, timeout=20):
    try:
        return subprocess.run(command, capture_output=True, timeout=timeout).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def docker(*arguments, **keywords):
    return subprocess.check_output(["docker", *map(str, arguments)], text=True, **keywords).strip()


def inspect(container):
    return json.loads(docker("inspect", container))[0]


@cache
def base_image():
    """The users' base image or, where none can be pulled, a stand-in built on this machine."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needs = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    stand_in = f"stepwire-stand-in:{hashlib.sha1(repr(needs).encode()).hexdigest()[:12]}"
    for image in USERS_BASE, stand_in:
        if succeeds("docker", "image", "inspect", image):
            return image
    if succeeds("docker", "pull", USERS_BASE, timeout=300):
        return USERS_BASE
    assert shutil.which("debootstrap"), "no image can be pulled, and a stand-in needs debootstrap"
    with tempfile.TemporaryDirectory() as root:
        _build_stand_in(root, needs, stand_in)
    return stand_in


def _build_stand_in(root, needs, tag):
    """Debian with Python, holding the wheels that its containers may be unable to download."""
    quiet = {"check": True, "stdout": subprocess.DEVNULL}
    subprocess.run(
        ["debootstrap", "--variant=minbase", "--include=python3-venv", "bookworm", root], **quiet
    )
    shutil.rmtree(f"{root}/var/cache/apt/archives")
    download = "download", "--only-binary=:all:", "--python-version=3.11", f"--dest={root}/wheels"
    subprocess.run([sys.executable, "-m", "pip", *download, *needs], **quiet)
    settings = "ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels PATH=/usr/sbin:/usr/bin:/sbin:/bin"
    with subprocess.Popen(["tar", "-C", root, "-c", "."], stdout=subprocess.PIPE) as archive:
        docker("import", "--change", settings, "-", tag, stdin=archive.stdout)


class Compose:
    """The users' Compose file, as a project of its own that is removed afterwards."""

    def __init__(self, *overrides, **variables):
        self._files = [f"--file={ROOT / name}" for name in ("docker-compose.yml", *overrides)]
        self.project = f"stepwire-test-{secrets.token_hex(4)}"
        self.variables = {"STEPWIRE_BASE_IMAGE": base_image(), **variables}
        self.page, self.agent = free_address(), free_address()
        for name, address in ("PAGE", self.page), ("AGENT", self.agent):
            self.variables[f"STEPWIRE_{name}_PORT"] = address.split(":")[1]
        self._tool = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]

    def __call__(self, *arguments, check=True):
        command = [*self._tool, "-p", self.project, *self._files, *map(str, arguments)]
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        done = subprocess.run(
            command, env=environment | self.variables, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout.strip()

    def container(self, service):
        return self.containers(service)[0]

    def security(self):
        """With the token that the services made."""
        return Security(
            token=docker("exec", self.container("environment"), "cat", "/secrets/token")
        )

    def wait_for_agent(self):
        with closing(Channel(self.agent)) as channel:
            wait_until(lambda: is_serving(channel), 120)
        return Agent(self.agent, self.security())

    def containers(self, service):
        label = "label=com.docker.compose"
        filters = f"{label}.project={self.project}", f"{label}.service={service}"
        return docker("ps", "-aq", *(f"--filter={each}" for each in filters)).split()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self("down", "--volumes", "--remove-orphans", "--timeout", 5)
        for image in docker("images", "--format={{.Repository}}", f"{self.project}*").split():
            docker("rmi", "--no-prune", image)  # its layers stay, for the next build
