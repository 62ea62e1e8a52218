"""A private environment service: a child process that serves this client alone."""

import os
import subprocess
import sys

from stepwire.client.remote import RemoteTransport
from stepwire.errors import UnreachableError
from stepwire.net.channels import Channel
from stepwire.net.security import Security


class PrivateTransport(RemoteTransport):
    """Starts the child, which exits when its stdin closes and so never outlives its parent."""

    def __init__(self) -> None:
        security = Security.one_off()
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "env_service"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | security.variables(),
            start_new_session=True,  # Ctrl-C is for the parent, which then saves its work
        )
        assert self._child.stdout
        address = self._child.stdout.readline().strip()
        if not address:
            self._child.communicate()
            raise UnreachableError("the private environment service did not start")
        super().__init__(Channel(address, security), reconnect_timeout=0)

    def close(self) -> None:
        super().close()
        self._child.kill()  # a process forked since would hold its standard input open
        self._child.communicate()
