"""A TCP relay between one replica and the database, which a test can make go silent."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Cable:
    def __init__(self, target_port: int) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        self.target_port = target_port
        self.is_plugged = threading.Event()
        self.is_plugged.set()
        # The next request with at least this many bytes arrives, and its answer is lost.
        self.lose_answer_over: int | None = None
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                threading.Thread(target=self.relay, args=[near], daemon=True).start()

    def relay(self, near: socket.socket) -> None:
        with suppress(OSError), near, socket.socket() as far:
            far.connect(("127.0.0.1", self.target_port))
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                self.is_plugged.wait()
                (far if source is near else near).sendall(data)
                if source is near and len(data) >= (self.lose_answer_over or 1 << 20):
                    self.lose_answer_over = None
                    far.recv(65536)
                    return

    @contextmanager
    def unplugged(self) -> Iterator[None]:
        """Nothing passes, and neither side is told."""
        self.is_plugged.clear()
        try:
            yield
        finally:
            self.is_plugged.set()

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
