"""Background calls and batches through the official SDKs, on two replicas, and their limits."""

import json
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import openai
import pytest

from harness.cluster import Cluster, Replica, on_all, settle, spent
from harness.gateway import CLIENT_KEY
from harness.process import PATIENCE_SECONDS, wait_for
from harness.tokens import Json

# $2.80, and $1.40 in a batch.
USAGE = {"input_tokens": 1_000_000, "output_tokens": 100_000}
PRICE = {"input": 2, "output": 8, "tiers": {"batch": {"input": 1, "output": 4}}}
RESULTS = "/v1/messages/batches/msgbatch_1/results"


class Vendor(ThreadingHTTPServer):
    """Finishes all deferred work at once, and holds chats until it is released."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.release = threading.Event()

    def answer(self, path: str) -> Json:
        response = {"id": "resp_1", "object": "response", "background": True, "output": []}
        message = {"id": "msg_1", "type": "message", "model": "m", "content": [], "usage": USAGE}
        if path == "/v1/chat/completions":
            self.release.wait(PATIENCE_SECONDS)
        replies: dict[str, Json] = {
            "/v1/chat/completions": {"usage": {"prompt_tokens": 1000, "completion_tokens": 100}},
            "/v1/responses": {**response, "status": "queued", "usage": None},
            "/v1/responses/resp_1": {**response, "status": "completed", "usage": USAGE},
            "/v1/messages/batches/msgbatch_1": {"results_url": self.url + RESULTS},
            RESULTS: {"custom_id": "ticket", "result": {"type": "succeeded", "message": message}},
        }
        return replies[path]


class Handler(BaseHTTPRequestHandler):
    server: Vendor

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        body = json.dumps(self.server.answer(self.path)).encode() + b"\n"
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self) -> None:
        self.do_GET()


@pytest.fixture
def vendor() -> Iterator[Vendor]:
    with Vendor() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.release.set()
        server.shutdown()


def start(cluster: Cluster, vendor: Vendor, limit: str) -> list[Replica]:
    cluster.config["providers"]["main"]["base_url"] = vendor.url + "/v1"
    cluster.config["prices"]["m"] = PRICE
    cluster.config["keys"]["tests"]["spend_limit"] = {"usd": limit, "period": "1d"}
    return cluster.start_together("a", "b")


def assert_counted_once(replicas: list[Replica], cost: str) -> None:
    """The key's limit must be $3 for a cost of $2.80, or in that proportion."""
    settle(replicas)
    on_all("the cost", replicas, lambda it: spent(it) == (1, Decimal(cost)))
    for replica in replicas:
        assert "has used 93%" in replica.admin.get("/api/attention").text


def test_polls_on_two_replicas_settle_a_background_call_once(
    cluster: Cluster, vendor: Vendor
) -> None:
    replicas = start(cluster, vendor, "3")
    clients = [openai.OpenAI(base_url=it.base_url, api_key=CLIENT_KEY) for it in replicas]
    begun = clients[0].responses.create(model="m", input="Think.", background=True)
    with ThreadPoolExecutor(8) as pool:
        polls = pool.map(lambda it: it.responses.retrieve(begun.id).status, clients * 4)
        assert set(polls) == {"completed"}
    assert_counted_once(replicas, "2.8")


def test_anthropic_s_sdk_fetches_results_through_holdgate_and_they_count_once(
    cluster: Cluster, vendor: Vendor
) -> None:
    replicas = start(cluster, vendor, "1.5")

    def fetch(replica: Replica) -> list[str]:
        base_url = replica.base_url.rstrip("/").removesuffix("/v1")
        with anthropic.Anthropic(base_url=base_url, api_key=CLIENT_KEY) as client:
            return [it.custom_id for it in client.messages.batches.results("msgbatch_1")]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fetch, replicas * 4)) == [["ticket"]] * 8
    assert_counted_once(replicas, "1.4")


def test_with_room_for_one_call_each_replica_serves_one(cluster: Cluster, vendor: Vendor) -> None:
    replicas = start(cluster, vendor, "0.001")
    with ThreadPoolExecutor(20) as pool:
        calls = [pool.submit(it.chat, "job", "m") for it in replicas * 10]
        wait_for("the refusals", lambda: sum(it.done() for it in calls) == 18)
        vendor.release.set()
        assert sorted(it.result().status_code for it in calls) == [200] * 2 + [429] * 18
    on_all("the cost", replicas, lambda it: spent(it) == (2, Decimal("0.0056")))
