"""A webhook receiver that takes every message."""

import base64
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

from harness.tokens import Json


@dataclass
class Receiver:
    # For the config file.
    table: Json
    ids: list[str]


@contextmanager
def receiving_webhooks() -> Iterator[Receiver]:
    ids: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            ids.append(self.headers["webhook-id"])
            self.send_response(204)
            self.end_headers()

    secret = {"WEBHOOK_SECRET": "whsec_" + base64.b64encode(os.urandom(24)).decode()}
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, patch.dict(os.environ, secret):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        try:
            yield Receiver({"url": url, "secret_env": "WEBHOOK_SECRET"}, ids)
        finally:
            server.shutdown()
