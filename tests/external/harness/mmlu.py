"""Four models' recorded answers to 4,000 MMLU-Pro questions, and a provider that gives them."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from harness.process import required_path
from harness.tokens import Json

EXTRACT = r"answer is \(?([A-J])"
# Made up, so that every candidate here is far cheaper than its control.
PRICES = {"gemini-1.5-pro": 4, "llama-3.1-70b": 4, "gemini-1.5-flash": 1, "llama-3.1-8b": 1}


@cache
def questions() -> dict[str, dict[str, str]]:
    """Each question's row, by its number."""
    with (required_path("HOLDGATE_REAL_DATA") / "mmlu-pro.csv").open(newline="") as file:
        return {row["question"]: row for row in csv.DictReader(file)}


def request(question: str) -> Json:
    return {"model": "exam", "messages": [{"role": "user", "content": question}]}


def is_right(question: str, reply: str) -> bool:
    return f"({questions()[question]['expected']})" in reply


class Examinee(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        letter = questions()[body["messages"][0]["content"]][body["model"]]
        # Each model has its own words, so only the extracted letters can be the same.
        opening = "After some thought," if PRICES[body["model"]] > 1 else "I think that"
        text = f"{opening} the answer is ({letter})." if letter else "I cannot say."
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 200, "completion_tokens": 20}
        reply = json.dumps({"choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, format: str, *args: object) -> None:
        """Thousands of lines would bury a failure's message."""


class Hall(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def examinees() -> Iterator[Json]:
    """The `providers` and `prices` tables of a running provider named `recorded`."""
    with Hall(("127.0.0.1", 0), Examinee) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield {
            "providers": {"recorded": {"base_url": f"http://127.0.0.1:{server.server_port}/v1"}},
            "prices": {model: {"input": it, "output": it} for model, it in PRICES.items()},
        }
        server.shutdown()
