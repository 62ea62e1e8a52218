"""A private environment service in a child process."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import grpc

from stepwire.client.remote import RemoteTransport
from stepwire.core.own import module_of
from stepwire.core.process import how_it_ended
from stepwire.errors import EnvironmentFailedError, StepwireError, UnreachableError, error_of
from stepwire.net.channels import Channel
from stepwire.net.security import Security

_EXIT_SECONDS = 5.0


class PrivateTransport(RemoteTransport):
    """Starts the child, which exits when its stdin closes and so never outlives its parent.

    It imports the environment that `own` names, if any, and lets it take any argument.
    """

    def __init__(self, own: str = "") -> None:
        security, self._own = Security.one_off(), own
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "env_service", *([own, *sys.path] if own else [])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | security.variables(),
            start_new_session=True,  # Ctrl-C is for the parent, which then saves its work
        )
        try:
            address = self._read_address()
        except BaseException:
            self._end_child(0)
            raise
        channel = _OwnChannel(address, security, own, self._child) if own else None
        super().__init__(channel or Channel(address, security), reconnect_timeout=0)

    def close(self) -> None:
        super().close()
        self._end_child(0 if module_of(self._own) in ("", "gymnasium") else _EXIT_SECONDS)

    def _read_address(self) -> str:
        assert self._child.stdout
        if not (line := self._child.stdout.readline()):
            ending = how_it_ended(self._child.wait())
            if self._own:
                raise EnvironmentFailedError(f"{self._own} crashed at import: its process {ending}")
            raise UnreachableError(f"the private environment service did not start: it {ending}")
        if isinstance(answer := json.loads(line), list):
            raise error_of(*answer)
        return answer

    def _end_child(self, grace: float) -> None:
        """The grace lets a user's module clean up at exit, as it would in their own program."""
        with self._child as child:
            assert child.stdin
            with suppress(OSError, ValueError, subprocess.TimeoutExpired):
                os.write(child.stdin.fileno(), b"\n")  # a later fork would hold the pipe open
                child.wait(grace)
            child.kill()


class _OwnChannel(Channel):
    """Tells a crash of the user's environment from a lost connection."""

    def __init__(
        self, address: str, security: Security, name: str, child: subprocess.Popen[bytes]
    ) -> None:
        super().__init__(address, security)
        self._name, self._child = name, child

    def error(self, code: grpc.StatusCode, details: str | None) -> StepwireError:
        error = super().error(code, details)
        if isinstance(error, UnreachableError) and code is not grpc.StatusCode.CANCELLED:
            with suppress(subprocess.TimeoutExpired):
                ending = how_it_ended(self._child.wait(_EXIT_SECONDS))
                return EnvironmentFailedError(f"{self._name} crashed: its process {ending}")
        return error
