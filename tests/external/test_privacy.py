"""No prompt, completion or key is written down, even when a call goes wrong.

Every other test ends with the same search; these also show that the search can find things.
"""

import json
from pathlib import Path

import httpx
import pytest

from clients import openai_python
from clients.connect import TASK, through
from harness.gateway import CLIENT_KEY, config_for, start_gateway
from harness.process import PATIENCE_SECONDS
from harness.providers import Llama, Mock

PROMPT = "The combination of the safe is zebra-4417."


def test_only_the_task_id_is_kept_of_a_real_conversation(llama: Llama, tmp_path: Path) -> None:
    with start_gateway(tmp_path, config_for(main=llama)) as gateway:
        create = openai_python.client(through(gateway)).chat.completions.create
        reply = create(model="main", messages=[{"role": "user", "content": PROMPT}])
        completion = reply.choices[0].message.content or ""
        assert len(completion) > 20
        gateway.secrets |= {"zebra-4417", completion[:20], completion[-20:]}
    assert any(path.is_relative_to(tmp_path / "data") for path in gateway.files_holding(TASK))


def test_nothing_is_kept_of_calls_that_fail(llama: Llama, mock: Mock, tmp_path: Path) -> None:
    def chat(model: str, content: object) -> str:
        return json.dumps({"model": model, "messages": [{"role": "user", "content": content}]})

    mock.set_model(mock.model, error_rate=1)
    bodies = [
        (400, chat("real", PROMPT)[:-3]),
        (400, chat("real", PROMPT * 400)),
        (400, json.dumps({"model": "real", "messages": PROMPT})),
        (500, chat("failing", PROMPT)),
    ]
    headers = {"authorization": f"Bearer {CLIENT_KEY}", "content-type": "application/json"}
    with start_gateway(tmp_path, config_for(real=llama, failing=mock)) as gateway:
        gateway.secrets.add("zebra-4417")
        url = f"{gateway.base_url}/chat/completions"
        for status, body in bodies:
            reply = httpx.post(url, content=body, headers=headers, timeout=PATIENCE_SECONDS)
            assert reply.status_code == status, reply.text


def test_the_search_reports_text_that_was_kept(mock: Mock, tmp_path: Path) -> None:
    with (
        pytest.raises(AssertionError, match=f"wrote down.*{TASK}"),
        start_gateway(tmp_path, config_for(main=mock)) as gateway,
    ):
        openai_python.chat(through(gateway), False)
        gateway.secrets.add(TASK)
