"""A TCP proxy on loopback that can cut its connections, or silently drop what they carry."""

import random
import socket
import threading
from contextlib import suppress


class Proxy:
    """With `cut_within`, each connection is cut after a random number of bytes below that."""

    def __init__(self, target, cut_within=0, seed=0):
        self._target = "127.0.0.1", int(target.rpartition(":")[2])
        self.cut_within, self.cuts, self.traffic = cut_within, 0, bytearray()
        self._random, self._sockets = random.Random(seed), set()
        self._flowing = threading.Event()
        self._flowing.set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def stall(self):
        """Bytes are held, as on a bad radio link, and delivered on `flow`."""
        self._flowing.clear()

    def flow(self):
        self._flowing.set()

    def cut(self):
        for each in list(self._sockets):
            self._shut(each)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._shut(self._listener)
        self.cut()
        self.flow()

    def _accept(self):
        with self._listener, suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                try:
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                self._sockets |= {near, far}
                # The first bytes are spared, or gRPC would back off from a server that seems down.
                left = [400 + self._random.randrange(self.cut_within) if self.cut_within else None]
                for ends in (near, far), (far, near):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(*ends, left), daemon=True).start()

    def _pump(self, source, sink, left):
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                self._flowing.wait()
                if len(self.traffic) < 1 << 20:
                    self.traffic += data
                if left[0] is not None and self.cut_within:
                    if len(data) >= left[0]:
                        data, left[0], self.cuts = data[: left[0]], None, self.cuts + 1
                        sink.sendall(data)
                        break
                    left[0] -= len(data)
                sink.sendall(data)
        self._shut(sink)
        self._sockets -= {source}

    @staticmethod
    def _shut(connection):
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
