"""A service for one client, its parent. It prints its address, and serves until stdin closes."""

import os
import sys

from env_service.transport.server import Server

server = Server(listen="127.0.0.1:0", private=True)
print(server.address, flush=True)
os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # environments may print
sys.stdin.read()
os._exit(0)  # without waiting for a step that hangs
