"""Shadow tests between two real models, on replicas, and in the browser."""

from itertools import islice
from pathlib import Path

import httpx
from openai import OpenAI
from playwright.sync_api import Browser, expect

from harness.browser import PHONE, check_accessibility, open_page
from harness.clock import LONG_WINDOW, later
from harness.cluster import Cluster, on_all, settle
from harness.dashboard import log_in
from harness.gateway import ADMIN_TOKEN, CLIENT_KEY, config_for, start_gateway
from harness.jobs import asking_for
from harness.process import PATIENCE_SECONDS, wait_for
from harness.providers import Llama, Mock
from harness.tokens import Json, in_ledger

CHEAPER = {"input": "0.5", "cache_read": "0.125", "output": "2"}
PLAN = {
    "mode": "shadow",
    "min_saving": 0.2,
    "differences": "review",
    "spend_limit_usd": 5,
    "seed": 42,
}
MARKUP = "<img src=x onerror=alert(1)> Which shade?"


def test_two_real_models_reach_a_verdict(larger_llama: Llama, llama: Llama, tmp_path: Path) -> None:
    config = config_for(large=larger_llama, small=llama)
    config["prices"][llama.model] = CHEAPER
    keys = {"route": "large", "candidate": f"small/{llama.model}", "margin": 0.1}
    config["experiments"] = {"smaller": PLAN | keys | {"outcome_window": LONG_WINDOW}}
    # The server has one slot, so more open copies would only wait there.
    config["server"] = {"shadow_concurrency": 2}
    before = {server.model: server.counted() for server in (larger_llama, llama)}
    jobs = {job.id: job for job in islice(asking_for(("sender", "destination", "item")), 45)}
    with start_gateway(tmp_path, config) as gateway:
        client = OpenAI(base_url=gateway.base_url, api_key=CLIENT_KEY)
        for job in jobs.values():
            headers = {"x-holdgate-task": job.id}
            reply = client.chat.completions.create(
                model="large",
                messages=job.messages,
                temperature=0,
                max_tokens=4,
                extra_headers=headers,
            )
            assert reply.model == larger_llama.model
            gateway.secrets.add(job.sentence)
        # A server that stops finishes its open copies, but sends none that are still queued.
        wait_for("the copies", lambda: gateway.read("/api/spend")["calls"] >= 2 * len(jobs))

    with start_gateway(tmp_path, config, clock=later()) as gateway:
        gateway.secrets.update(job.sentence for job in jobs.values())
        gateway.matured_verdict("smaller")
        gateway.label_pairs("smaller", lambda pair, text: jobs[pair["task"]].is_answered_by(text))
        verdict = gateway.verdict("smaller")
        print(
            verdict["summary"],
            {key: verdict["arms"]["candidate"][key] for key in ("same", "labelled")},
        )
        assert (verdict["verdict"], verdict["final"]) == ("adopt", True)
        assert gateway.verified_record("smaller")["verdict"] == "adopt"
        calls = gateway.logged_calls()
        for server in (larger_llama, llama):
            own = [call for call in calls if call["target"].endswith(server.model)]
            assert (len(own), in_ledger(own).uncached()) == (
                len(jobs),
                server.counted() - before[server.model],
            )


def test_replicas_share_pairs_and_labels_through_a_crash(cluster: Cluster) -> None:
    cluster.mock.set_model("mock-small", success_rate=0)
    keys = {"route": "main", "candidate": "main/mock-small", "margin": 0.05, "outcome_window": "5s"}
    cluster.config["experiments"] = {"copy": PLAN | keys}
    replicas = cluster.start_together("a", "b")
    for number in range(30):
        for replica in replicas:
            body = {"model": "main", "messages": [{"role": "user", "content": f"Riddle {number}"}]}
            headers = {"x-holdgate-task": f"job-{number}"}
            replica.client.post("/chat/completions", json=body, headers=headers).raise_for_status()

    def arm(verdict: Json) -> Json:
        return dict(verdict["arms"]["candidate"])

    on_all("the pairs", replicas, lambda it: arm(it.verdict("copy"))["waiting"] == 30)
    pairs = replicas[0].waiting_pairs("copy")
    assert replicas[1].waiting_pairs("copy") == pairs
    path = f"/api/experiments/copy/pairs/{pairs[0]['id']}/label"
    replicas[0].admin.put(path, json={"a": True, "b": True}).raise_for_status()
    replicas[0].kill()
    replicas[0] = cluster.start("a")
    settle(replicas)
    for replica in replicas:
        figures = arm(replica.verdict("copy"))
        assert [figures[it] for it in ("pairs", "calls", "labelled", "waiting")] == [30, 60, 1, 29]

    def rows(table: str) -> list[str]:
        return cluster.postgres.sql(cluster.database, f"SELECT t::text FROM {table} t").split("\n")

    tables = cluster.postgres.sql(
        cluster.database, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    )
    stored = "".join(row for table in tables.split() for row in rows(table))
    assert b"job-29".hex() in stored
    assert b"Riddle".hex() not in stored
    assert not any(replica.files_holding("Riddle") for replica in replicas)
    replicas[1].label_pairs("copy", lambda _, text: text == "right")
    on_all("the verdict", replicas, lambda it: it.verdict("copy")["final"])
    verdict = replicas[0].verdict("copy")
    assert (verdict["verdict"], verdict["scope"]) == ("reject_quality", "call")
    count = "SELECT count(*) FROM holdgate_pairs"
    kept = arm(verdict)["labelled"]
    wait_for(
        "only labelled pairs to stay",
        lambda: int(cluster.postgres.sql(cluster.database, count)) == kept,
    )


def test_the_form_starts_a_shadow_test_and_keys_review_it(
    browser: Browser, mock: Mock, tmp_path: Path
) -> None:
    config = config_for(main=mock)
    config["prices"]["cheap"] = CHEAPER
    mock.set_model("cheap", success_rate=0)
    with (
        start_gateway(tmp_path, config) as gateway,
        open_page(browser, str(gateway.admin.base_url)) as (page, _),
    ):
        log_in(page, "/new-experiment", ADMIN_TOKEN)
        page.get_by_role("textbox", name="Name Letters").fill("from-the-form")
        page.get_by_label("Kind of test").select_option("shadow")
        page.locator(".candidate").get_by_label("Candidate").fill("main/cheap")
        page.get_by_label("When replies differ").select_option("review")
        expect(page.locator("#forecast")).to_contain_text("Labels from people")
        check_accessibility(page)
        page.get_by_role("button", name="Freeze the plan and start").click()
        expect(page.get_by_role("main")).to_contain_text("Nothing is being compared")
        plan = gateway.read("/api/experiments/from-the-form")["plan"]
        assert [plan[it] for it in ("mode", "share", "outcome_window")] == ["shadow", 1, "2m"]
        gateway.command("stop", "from-the-form")

        keys = {"name": "copy", "route": "main", "candidate": "main/cheap", "margin": 0.05}
        gateway.admin.post(
            "/api/experiments", json=PLAN | keys | {"outcome_window": "3s"}
        ).raise_for_status()
        page.goto("/experiments/copy/review")
        expect(page.get_by_role("main")).to_contain_text("No pair waits now")
        for _ in range(40):
            httpx.post(
                f"{gateway.base_url}/chat/completions",
                json={"model": "main", "messages": [{"role": "user", "content": MARKUP}]},
                headers={"authorization": f"Bearer {CLIENT_KEY}"},
                timeout=PATIENCE_SECONDS,
            ).raise_for_status()
        gateway.matured_verdict("copy")
        expect(page.get_by_role("main")).to_contain_text(MARKUP)
        page.goto("/experiments/copy")
        page.get_by_role("link", name="Review 40 pairs").click()
        expect(page.locator("#review mark")).to_have_count(2)
        expect(page.locator("#review img")).to_have_count(0)
        check_accessibility(page)
        first = page.locator("#review").get_attribute("data-pair")
        for key, waiting in [("y", 39), ("n", 38), ("u", 39), ("u", 40)]:
            page.keyboard.press(key)
            expect(page.get_by_role("status")).to_have_text(f"{waiting} pairs waiting")
        assert page.locator("#review").get_attribute("data-pair") == first

        while pair := page.locator("#review").get_attribute("data-pair"):
            page.keyboard.press("ab"[page.locator(".replies pre").all_inner_texts().index("right")])
            expect(page.locator("#review")).not_to_have_attribute("data-pair", pair)
        expect(page.get_by_role("heading", level=1)).to_have_text("Pairs that the candidate lost")
        expect(page.locator(".replies section").nth(1)).to_have_text(
            "Not accepted: main/cheap wrong"
        )
        page.set_viewport_size({"width": PHONE, "height": 800})
        check_accessibility(page)
        arm = gateway.verdict("copy")["arms"]["candidate"]
        assert (arm["verdict"], arm["better"], arm["worse"]) == (
            "reject_quality",
            0,
            arm["labelled"],
        )
