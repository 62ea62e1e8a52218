"""A service for one client, its parent. It prints its address, and serves until told to end.

Its arguments, if any, are the name of the parent's own environment and the parent's `sys.path`.
"""

import json
import os
import sys
import threading

from env_service.runtime.threads import EnvThread
from env_service.transport.server import Server
from stepwire.core.process import log_tracebacks_only, take_standard_streams
from stepwire.errors import StepwireError, parts_of

_EXIT_SECONDS = 4.0


def main() -> None:
    from_parent, to_parent = take_standard_streams()
    own, thread = sys.argv[1:2], EnvThread()
    if own:
        sys.path[:] = sys.argv[2:]
        del sys.argv[1:]  # some simulators read them
        log_tracebacks_only()
    answer: object
    try:
        server = Server({it: it for it in own}, "127.0.0.1:0", private=True, main_thread=thread)
        answer = server.address
    except StepwireError as error:
        server, answer = None, parts_of(error)
    os.write(to_parent.fileno(), json.dumps(answer).encode() + b"\n")

    def stop_when_told(server: Server) -> None:
        from_parent.readline()
        timer = threading.Timer(_EXIT_SECONDS if own else 0, os._exit, [0])  # a step may hang
        timer.daemon = True
        timer.start()
        server.stop()

    if server:
        thread.serve_during(lambda: stop_when_told(server))


main()
