"""A private environment service in a Docker container."""

import os
import secrets
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import docker
from docker.errors import DockerException, ImageNotFound, NotFound

from stepwire.client.remote import RemoteTransport
from stepwire.errors import NotFoundError, StepwireError, UnreachableError
from stepwire.health import is_serving
from stepwire.net.channels import Channel
from stepwire.net.security import Security

PORT = "50051/tcp"
_START_SECONDS = 120.0
_LOG_LINES = 30
_SERVER_FAILURES = "UNAVAILABLE", "INTERNAL", "DEADLINE_EXCEEDED"


class ContainerTransport(RemoteTransport):
    """Starts an image, which must serve on 0.0.0.0:50051, with a one-off token.

    A child process removes the container when its standard input closes, so the container cannot
    outlive a killed client.
    """

    def __init__(self, image: str, reconnect_timeout: float) -> None:
        name, security = f"stepwire-{secrets.token_hex(8)}", Security.one_off()
        self._remover = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, name],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            self._container = _start(image, name, security)
            super().__init__(self._wait_for_health(image, security), reconnect_timeout)
        except BaseException:
            self._remover.communicate(b"\n")
            raise

    def close(self) -> None:
        super().close()
        if isinstance(error := sys.exception(), StepwireError) and error.status in _SERVER_FAILURES:
            error.add_note(self._logs())
        self._remover.communicate(b"\n")

    def _wait_for_health(self, image: str, security: Security) -> Channel:
        deadline = time.monotonic() + _START_SECONDS
        while self._container.reload() or self._container.status == "running":
            for published in self._container.ports.get(PORT) or ():
                channel = Channel(f"127.0.0.1:{published['HostPort']}", security)
                if is_serving(channel):
                    return channel
                channel.close()
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
        state = self._container.attrs["State"]
        cause = f"exited with status {state['ExitCode']}"
        if state["Running"]:
            cause = f"did not serve on 0.0.0.0:50051 within {_START_SECONDS:g} s"
        raise UnreachableError(f"{image} {cause}\n{self._logs()}")

    def _logs(self) -> str:
        try:
            lines = self._container.logs(tail=_LOG_LINES).decode(errors="replace")
        except (DockerException, OSError) as error:
            return f"the container's log cannot be read: {error}"
        return f"the container's log ends:\n{lines.rstrip()}"


def _start(image: str, name: str, security: Security) -> Any:
    try:
        return docker.from_env().containers.run(
            image,
            name=name,
            detach=True,
            init=True,
            ports={PORT: ("127.0.0.1", None)},
            environment=replace(security, trusted_hosts="0.0.0.0").variables(),
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            labels={"stepwire.client": str(os.getpid())},
        )
    except (ImageNotFound, NotFound) as error:
        raise NotFoundError(f"there is no image {image}: {error.explanation}") from None
    except DockerException as error:
        cause = getattr(error, "explanation", None) or error
        raise UnreachableError(f"Docker cannot start {image}: {cause}") from None


def _remove_when_told(name: str) -> None:
    sys.stdin.readline()  # a line as well as EOF, since a later fork would hold the pipe open
    # A client killed while it was starting the container leaves the engine to finish that.
    for pause in 0, 1:
        time.sleep(pause)
        with suppress(NotFound):
            docker.from_env().api.remove_container(name, v=True, force=True)
            break


if __name__ == "__main__":
    _remove_when_told(sys.argv[1])
