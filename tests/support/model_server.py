"""A model server on loopback that speaks both providers' protocols, with their rules and their faults.

    with ModelServer([Status(429), Say("Hello")]) as server:
        Model("openai:any", base_url=server.base_url("openai"))     # or os.environ.update(server.environ)

Each request takes the next answer: text, a `Say`, `Status`, `Raw` or `DROP`, or a function of the
`Seen` request that gives one. When none is left, `default` answers: with text, or a value that fits the schema.
"""

import json
import re
import select
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-loopback-0123456789abcdef"
DROP = object()  # closes the connection without a word

_ANTHROPIC_FINISH = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}


@dataclass
class Say:
    """A reply. `end` is how a stream goes wrong after its text: "early", "drop", "error" or "hang"."""

    text: str | list[str] = ""  # a list gives the chunks of a stream
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as text)
    finish: str | None = ""  # in OpenAI's words where it has them; None for none
    tokens: tuple[int, int] | None = (10, 5)  # read and written; None for no usage
    cached: int = 0
    cache_written: int = 0
    reasoning: int = 0
    signature: str = ""
    refusal: str = ""
    end: str = ""

    @property
    def chunks(self):
        return re.findall(r"\s*\S+\s*", self.text) if isinstance(self.text, str) else self.text

    @property
    def reason(self):
        return ("tool_calls" if self.calls else "stop") if self.finish == "" else self.finish


@dataclass
class Status:
    status: int
    message: str = "Something went wrong"
    code: str = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: str
    content_type: str = "application/json"
    status: int = 200


@dataclass
class Seen:
    """A request, as the server got it."""

    provider: str
    headers: dict
    body: dict

    @property
    def text(self):
        return json.dumps([self.body.get("system"), self.body["messages"]], ensure_ascii=False)

    @property
    def schema(self):
        if self.provider == "openai":
            return self.body.get("response_format", {}).get("json_schema", {}).get("schema")
        return self.body.get("output_config", {}).get("format", {}).get("schema")

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]

    @property
    def results(self):
        """The text of each tool result, by the id of its call."""
        return {id: text for message in self.body["messages"] for id, text in _results(message)}


def sensible(seen):
    if seen.schema is None:
        return "This is the loopback model's answer."
    return json.dumps(example(seen.schema, seen.schema))


def example(schema, root):
    """A value that fits the schema. It approves, and takes the first option."""
    if "$ref" in schema:
        return example(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return example(next((branch for branch in branches if branch.get("type") != "null"), branches[0]), root)
    kind = schema.get("type")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        return {name: example(part, root) for name, part in schema.get("properties", {}).items()}
    if kind == "array":
        return [example(part, root) for part in schema.get("prefixItems") or [schema.get("items") or {}]]
    return {"boolean": True, "integer": 1, "number": 1.0, "null": None}.get(kind, "example")


class ModelServer:
    def __init__(self, answers=(), default=sensible):
        self.answers, self.default, self.requests = deque(answers), default, []
        self.hung_up = threading.Event()  # a client left a reply that was hanging
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def base_url(self, provider):
        return f"{self.url}/v1" if provider == "openai" else self.url

    @property
    def environ(self):
        return {
            "OPENAI_BASE_URL": self.base_url("openai"),
            "ANTHROPIC_BASE_URL": self.base_url("anthropic"),
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_API_KEY": KEY,
        }

    def will(self, *answers):
        self.answers.extend(answers)

    def __enter__(self):
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()
        self._thread.join()

    def _answer(self, seen):
        with self._lock:
            self.requests.append(seen)
            number = len(self.requests)
            if complaint := _complaint(seen):
                return number, Status(400, complaint, "invalid_request_error")
            answer = self.answers.popleft() if self.answers else self.default
        answer = answer(seen) if callable(answer) else answer
        return number, Say(answer) if isinstance(answer, str) else answer


class _Http(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        data = self.rfile.read(size := int(self.headers["content-length"]))
        provider = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}.get(self.path.partition("?")[0])
        if provider is None or len(data) < size:
            return self._send(Raw('{"error": {"message": "Not found"}}', status=404))
        seen = Seen(provider, {name.lower(): value for name, value in self.headers.items()}, json.loads(data.decode()))
        number, answer = self.server.owner._answer(seen)
        if answer is DROP:
            self.close_connection = True
        elif isinstance(answer, Status):
            error = {"message": answer.message, "type": answer.code or "error", "code": answer.code or None}
            self._send(Raw(json.dumps({"type": "error", "error": error}), status=answer.status), answer.headers)
        elif isinstance(answer, Raw):
            self._send(answer)
        elif seen.body.get("stream"):
            self._stream((_openai_events if provider == "openai" else _anthropic_events)(answer, seen, number), answer)
        elif answer.end == "hang":
            self._hang()
        else:
            self._send(Raw(json.dumps((_openai if provider == "openai" else _anthropic)(answer, seen, number))))

    def _send(self, raw, headers=None):
        data = raw.body.encode()
        self._begin(raw.status, {"content-type": raw.content_type, "content-length": len(data), **(headers or {})})
        self.wfile.write(data)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _stream(self, events, say):
        self._begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in events:
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if say.end == "hang":
            self._hang()
        elif say.end == "drop":
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _hang(self):
        self.close_connection = True
        while not self.server.owner._closing.is_set():
            if select.select([self.connection], [], [], 0.02)[0]:
                return self.server.owner.hung_up.set()


def _calls(say, number):
    for index, (name, arguments) in enumerate(say.calls):
        yield f"id_{number}_{index}", name, arguments if isinstance(arguments, str) else json.dumps(arguments)


def _openai(say, seen, number):
    message = {"role": "assistant", "content": "".join(say.chunks) or None, "refusal": say.refusal or None}
    extra = {"extra_content": {"google": {"thought_signature": say.signature}}} if say.signature else {}
    if say.calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}, **extra}
            for id, name, arguments in _calls(say, number)
        ]
    if say.signature:
        message["reasoning_content"] = "Let me think."
    reply = {"id": f"reply_{number}", "object": "chat.completion", "created": 0, "model": seen.body["model"]}
    reply["choices"] = [{"index": 0, "message": message, "finish_reason": say.reason}]
    if say.tokens:
        usage = reply["usage"] = {"prompt_tokens": say.tokens[0], "completion_tokens": say.tokens[1]}
        usage["total_tokens"] = sum(say.tokens)
        if say.cached or say.reasoning:
            usage["prompt_tokens_details"] = {"cached_tokens": say.cached}
            usage["completion_tokens_details"] = {"reasoning_tokens": say.reasoning}
    return reply


def _openai_events(say, seen, number):
    reply = _openai(say, seen, number)
    message, usage = reply["choices"][0]["message"], reply.pop("usage", None)

    def chunk(finish=None, **delta):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return {**reply, "object": "chat.completion.chunk", "choices": choices}

    yield chunk(role="assistant", content="", refusal=None)
    for name in ("reasoning_content", "refusal"):
        yield from (chunk(**{name: half}) for half in _halves(message.get(name) or "") if half)
    yield from (chunk(content=text) for text in say.chunks)
    if say.end:
        yield from [{"error": {"message": "Overloaded", "type": "server_error"}}] * (say.end == "error")
        return
    for index, call in enumerate(message.get("tool_calls", [])):
        yield chunk(tool_calls=[{**call, "index": index, "function": {**call["function"], "arguments": ""}}])
        for half in _halves(call["function"]["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": half}}])
    yield chunk(say.reason)
    if usage and seen.body.get("stream_options", {}).get("include_usage"):
        yield {**chunk(), "choices": [], "usage": usage}
    yield "[DONE]"


def _anthropic(say, seen, number):
    blocks = [{"type": "thinking", "thinking": "Let me think.", "signature": say.signature}] * bool(say.signature)
    if text := say.refusal or "".join(say.chunks):
        blocks.append({"type": "text", "text": text})
    for id, name, arguments in _calls(say, number):
        with suppress(ValueError):
            arguments = json.loads(arguments or "{}")
        blocks.append({"type": "tool_use", "id": id, "name": name, "input": arguments})
    reply = {"id": f"reply_{number}", "type": "message", "role": "assistant", "model": seen.body["model"]}
    reply |= {"content": blocks, "stop_reason": "refusal" if say.refusal else _ANTHROPIC_FINISH.get(*[say.reason] * 2)}
    if say.tokens:
        reply["usage"] = {
            "input_tokens": say.tokens[0] - say.cached - say.cache_written,
            "output_tokens": say.tokens[1],
            "cache_read_input_tokens": say.cached,
            "cache_creation_input_tokens": say.cache_written,
            "output_tokens_details": {"thinking_tokens": say.reasoning},
        }
    return reply


def _anthropic_events(say, seen, number):
    reply = _anthropic(say, seen, number)
    usage, arguments = reply.get("usage"), (arguments for _, _, arguments in _calls(say, number))
    start = {**reply, "content": [], "stop_reason": None, "usage": usage and {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(reply["content"]):
        if block["type"] == "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": text} for text in say.chunks or [say.refusal]]
        elif block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": half} for half in _halves(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(next(arguments))]
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        if not say.end:
            yield {"type": "content_block_stop", "index": index}
    if say.end == "error":
        yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    if not say.end:
        written = usage and {"output_tokens": usage["output_tokens"], "input_tokens": None}
        yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": written}
        yield {"type": "message_stop"}


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _blocks(message, kind):
    content = message.get("content")
    return [block for block in content if block["type"] == kind] if isinstance(content, list) else []


def _results(message):
    if message["role"] == "tool":
        return [(message["tool_call_id"], message["content"])]
    return [(block["tool_use_id"], block["content"]) for block in _blocks(message, "tool_result")]


def _complaint(seen):
    """Why a real provider would refuse this request, if it would."""
    body, waiting, used = seen.body, [], set()
    messages = [message for message in body["messages"] if message["role"] != "system"]
    if seen.provider == "anthropic" and "max_tokens" not in body:
        return "max_tokens: Field required"
    if seen.provider == "openai" and "max_tokens" in body and body["model"].startswith(("o1", "o3", "gpt-5")):
        return "Unsupported parameter: 'max_tokens'"
    if not messages or messages[0]["role"] != "user" or messages[-1]["role"] == "assistant":
        return "The messages must start and end with the user's"
    if not all(re.fullmatch(r"[\w-]{1,64}", name, re.A) for name in seen.tools):
        return "Invalid tool name"
    for message in messages:
        for id, _ in _results(message):
            if id not in waiting:
                return f"The tool result {id} follows no call"
            waiting.remove(id)
        if waiting and message["role"] != "tool":
            return f"The tool call {waiting[0]} has no result"
        if not all(block["text"].strip() for block in _blocks(message, "text")):
            return "Text blocks must not be empty"
        for call in message.get("tool_calls") or _blocks(message, "tool_use"):
            if call["id"] in used or not _is_object(call["function"]["arguments"] if "function" in call else call):
                return f"The tool call {call['id']} is repeated, or its arguments are no object"
            waiting.append(call["id"])
            used.add(call["id"])
    if waiting:
        return f"The tool call {waiting[0]} has no result"
    is_strict = body.get("response_format", {}).get("json_schema", {}).get("strict", seen.provider == "anthropic")
    if seen.schema and (seen.schema.get("type") != "object" or (is_strict and not _is_strict(seen.schema))):
        return "Invalid schema"
    return None


def _is_object(arguments):
    with suppress(ValueError):
        return isinstance(json.loads(arguments) if isinstance(arguments, str) else arguments["input"], dict)


def _is_strict(schema):
    fields = schema.get("properties", {})
    closed = schema.get("additionalProperties") is False and schema.get("required") == list(fields)
    parts = [*fields.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", [])]
    parts += [schema["items"]] if "items" in schema else []
    return (closed or schema.get("type") != "object") and "default" not in schema and all(map(_is_strict, parts))
