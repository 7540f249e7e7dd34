"""A byte-level HTTP/1.1 client, and the replies that both mocks send."""

import asyncio
import json
import uuid
from types import MappingProxyType

NO_HEADERS = MappingProxyType({})
API_KEY = "sk-bench-placeholder-for-the-mock"
USAGE = {"prompt_tokens": 250, "completion_tokens": 50, "total_tokens": 300}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
)
DONE = b"data: [DONE]\n\n"
LAST_CHUNK = b"0\r\n\r\n"


def dumps(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def chat(target, text="Hello", **fields):
    return dumps({"model": target.model, "messages": [{"role": "user", "content": text}], **fields})


def envelope(kind, model, **fields):
    return dumps(
        {"id": "chatcmpl-1", "object": kind, "created": 1700000000, "model": model, **fields}
    )


def completion(text, model="large"):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text},
        "finish_reason": "stop",
    }
    return envelope("chat.completion", model, choices=[choice], usage=USAGE)


def event(model, **fields):
    return b"data: %s\n\n" % envelope("chat.completion.chunk", model, **fields)


def token(text, model="large"):
    return event(model, choices=[{"index": 0, "delta": {"content": text}, "finish_reason": None}])


def ending(model="large"):
    """The events that close a stream: the finish reason, the usage, and [DONE]."""
    return [
        event(model, choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}]),
        event(model, choices=[], usage=USAGE),
        DONE,
    ]


def messages_reply(model, **fields):
    usage = {"input_tokens": USAGE["prompt_tokens"], "output_tokens": USAGE["completion_tokens"]}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "usage": usage,
        **fields,
    }


def messages_event(kind, **fields):
    return b"event: %s\ndata: %s\n\n" % (kind.encode(), dumps({"type": kind, **fields}))


def messages_opening(model):
    return [
        messages_event("message_start", message=messages_reply(model, content=[])),
        messages_event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
    ]


def messages_token(text, _model):
    return messages_event(
        "content_block_delta", index=0, delta={"type": "text_delta", "text": text}
    )


def messages_ending(_model):
    usage = {"output_tokens": USAGE["completion_tokens"]}
    return [
        messages_event("content_block_stop", index=0),
        messages_event("message_delta", delta={"stop_reason": "end_turn"}, usage=usage),
        messages_event("message_stop"),
    ]


def messages_completion(text, model):
    content = [{"type": "text", "text": text}]
    return dumps(messages_reply(model, content=content, stop_reason="end_turn"))


# How each API writes a whole reply, and the start, a token and the end of a stream.
CHAT = (completion, lambda _model: [], token, ending)
MESSAGES = (messages_completion, messages_opening, messages_token, messages_ending)


def chunks(*pieces):
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)


def message(first_line, headers, body):
    lines = [first_line, *(f"{k}: {v}" for k, v in headers.items()), f"content-length: {len(body)}"]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


def response(body, status="200 OK", headers=NO_HEADERS):
    return message(f"HTTP/1.1 {status}", {"content-type": "application/json", **headers}, body)


def request(target, body, task=None, headers=NO_HEADERS):
    return message(
        f"POST {target.path} HTTP/1.1",
        {
            "host": f"127.0.0.1:{target.port}",
            "content-type": "application/json",
            "authorization": f"Bearer {API_KEY}",
            "x-holdgate-task": task or uuid.uuid4().hex,
            **target.headers,
            **headers,
        },
        body,
    )


class Message:
    """A request or reply being read. A body that is cut short raises EOFError or OSError."""

    def __init__(self, reader, writer):
        self.reader, self.writer, self.body = reader, writer, b""

    async def read_head(self):
        self.first_line, *lines = (
            (await self.reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")[:-2]
        )
        self.headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
        self.pieces = self._pieces()
        return self

    @property
    def status(self):
        return int(self.first_line.split()[1])

    async def _pieces(self):
        if "chunked" in self.headers.get("transfer-encoding", ""):
            while size := int((await self.reader.readuntil(b"\r\n")).split(b";")[0], 16):
                yield (await self.reader.readexactly(size + 2))[:-2]
            await self.reader.readuntil(b"\r\n")
        elif "content-length" in self.headers:
            yield await self.reader.readexactly(int(self.headers["content-length"]))
        elif self.first_line.startswith("HTTP/"):
            while piece := await self.reader.read(65536):
                yield piece

    async def read_until(self, wanted):
        """Reads until the body holds `wanted`; false if it ends first."""
        while wanted not in self.body:
            if (piece := await anext(self.pieces, None)) is None:
                return False
            self.body += piece
        return True

    async def read_all(self):
        async for piece in self.pieces:
            self.body += piece
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.writer.close()


async def send(port, data):
    """Sends a request on a new connection and returns the reply once its head is in."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(data)
    try:
        return await Message(reader, writer).read_head()
    except BaseException:
        writer.close()
        raise


async def start(target, body, headers=NO_HEADERS):
    return await send(target.port, request(target, body, headers=headers))


async def post(target, body, headers=NO_HEADERS):
    with await start(target, body, headers) as reply:
        return await reply.read_all()


async def get(port, path):
    async with asyncio.timeout(10):
        with await send(
            port, f"GET {path} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\n\r\n".encode()
        ) as reply:
            return await reply.read_all()
