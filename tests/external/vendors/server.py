"""A server that speaks every vendor's API, checks each request, and answers as a test says."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from threading import Thread

from harness.tokens import Json
from vendors import rules
from vendors.replies import WRITERS, Turn


@dataclass(frozen=True)
class Request:
    api: str
    path: str
    headers: dict[str, str]
    body: Json


# A turn to write, or a whole reply with the events of its stream.
Script = Callable[[Request], Turn | tuple[Json, list[Json]]]


@dataclass
class Vendor:
    script: Script
    # The APIs whose requests must keep to the vendor's rules. Clients' own need not.
    strict_in: set[str]
    base_url: str = ""
    requests: list[Request] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    # A reply goes out in pieces of at most this many bytes, cut at seeded random places.
    longest_piece: int = 1 << 20


def as_stream(api: str, events: list[Json]) -> str:
    names = (f"event: {it['type']}\n" if "type" in it else "" for it in events)
    lines = (f"data: {json.dumps(it, ensure_ascii=False)}\n\n" for it in events)
    end = "data: [DONE]\n\n" if api == "chat" else ""
    return "".join(name + line for name, line in zip(names, lines, strict=True)) + end


def answer(vendor: Vendor, request: Request) -> tuple[int, str, str]:
    """The status, the media type and the body."""
    vendor.requests.append(request)
    try:
        if request.api in vendor.strict_in:
            rules.check(request.path, request.headers, request.body)
    except AssertionError as refusal:
        vendor.refusals.append(f"{request.path}: {refusal}")
        return 400, "application/json", json.dumps({"error": {"message": str(refusal)}})
    if request.path.endswith("_tokens"):
        return 200, "application/json", json.dumps({"input_tokens": 1234})
    said = vendor.script(request)
    model = request.body.get("model") or re.split("[/:]", request.path)[1]
    whole, events = WRITERS[request.api](said, model) if isinstance(said, Turn) else said
    if request.body.get("stream") or ":stream" in request.path:
        return 200, "text/event-stream", as_stream(request.api, events)
    return 200, "application/json", json.dumps(whole, ensure_ascii=False)


@contextmanager
def start_vendor(script: Script, *strict_in: str) -> Iterator[Vendor]:
    """On leaving, it must have refused nothing."""
    vendor, random = Vendor(script, set(strict_in)), Random(1)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            # holdgate stops reading at a stream's last event.
            with suppress(ConnectionError):
                super().handle()

        def do_POST(self) -> None:
            path = self.path.split("/", 2)[2]
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            headers = {name.lower(): value for name, value in self.headers.items()}
            api = "gemini" if path.startswith("models/") else re.split("[/?]", path)[0]
            status, media_type, text = answer(vendor, Request(api, path, headers, body))
            self.send_response(status)
            self.send_header("content-type", media_type)
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            rest = text.encode()
            while rest:
                length = random.randint(1, vendor.longest_piece)
                piece, rest = rest[:length], rest[length:]
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            self.wfile.write(b"0\r\n\r\n")

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vendor.base_url = f"http://127.0.0.1:{server.server_port}/v1"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield vendor
        finally:
            server.shutdown()
            assert not vendor.refusals
