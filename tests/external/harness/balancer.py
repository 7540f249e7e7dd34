"""A load balancer before admin listeners: it ends TLS, takes them in turn, and can be slow."""

import datetime
import itertools
import ssl
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.gateway import Gateway
from harness.process import PATIENCE_SECONDS


class Balancer(ThreadingHTTPServer):
    def __init__(self, servers: Sequence[Gateway], latency: float) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.ports = itertools.cycle([it.admin.base_url.port for it in servers])
        # Seconds, half on the way in and half on the way out.
        self.latency = latency
        # The next request with each of these methods arrives, and its answer is lost.
        self.lose_answers: list[str] = []


class Relay(BaseHTTPRequestHandler):
    server: Balancer

    def handle(self) -> None:
        # Chromium drops its first handshake with a certificate that it does not know.
        with suppress(ssl.SSLError, ConnectionError):
            super().handle()

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        time.sleep(self.server.latency / 2)
        upstream = HTTPConnection("127.0.0.1", next(self.server.ports), PATIENCE_SECONDS)
        upstream.request(self.command, self.path, body, dict(self.headers))
        reply = upstream.getresponse()
        content = reply.read()
        upstream.close()
        time.sleep(self.server.latency / 2)
        if self.command in self.server.lose_answers:
            self.server.lose_answers.remove(self.command)
            return
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = relay


def self_signed(file: Path) -> Path:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    tomorrow = now + datetime.timedelta(days=1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, tomorrow)
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    file.write_bytes(
        key.private_bytes(pem, form, serialization.NoEncryption())
        + certificate.sign(key, hashes.SHA256()).public_bytes(pem)
    )
    return file


@contextmanager
def start_balancer(folder: Path, servers: Sequence[Gateway], latency: float) -> Iterator[Balancer]:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(self_signed(folder / "balancer.pem"))
    with Balancer(servers, latency) as balancer:
        # Each handshake happens on its own thread, so an idle connection holds up no other.
        balancer.socket = tls.wrap_socket(
            balancer.socket, server_side=True, do_handshake_on_connect=False
        )
        threading.Thread(target=balancer.serve_forever, daemon=True).start()
        try:
            yield balancer
        finally:
            balancer.shutdown()
