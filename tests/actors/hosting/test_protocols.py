"""The protocols of hosted calls. The real SDKs judge what is written, and the model server what is read."""

import copy
import json
from contextlib import closing
from decimal import Decimal
from functools import cache

import anthropic
import httpx
import httpx2
import openai
import pytest
from google import genai
from hypothesis import given
from hypothesis import strategies as st
from support.model_server import KEY, ModelServer, Say
from support.properties import seeded

from callboard.actors import Usage
from callboard.actors._hosting._protocols import PROTOCOLS, events_in
from callboard.actors._models._prompt import Completion, Message, ToolCall

BY_NAME = {protocol.name: protocol for protocol in PROTOCOLS}
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
ARGUMENTS = '{"order": "A17"}'
NOWHERE = "http://127.0.0.1"  # the transports are mocks

each_protocol = pytest.mark.parametrize("name", BY_NAME)
whole_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


class Sdk:
    """A real client on a mock transport. `ask` gives text, calls, finish, and tokens read, written, cached, thought."""

    http = httpx2

    def __init__(self):
        self.connect(self.http.Client(transport=self.http.MockTransport(self._answer)))

    def will(self, status, content):
        self.status, self.content = status, content
        return self

    def _answer(self, request):
        self.path, self.body = request.url.path, json.loads(request.content)
        if isinstance(self.content, dict):
            return self.http.Response(self.status, json=self.content)
        return self.http.Response(
            self.status, text="".join(self.content), headers={"content-type": "text/event-stream"}
        )


class Chat(Sdk):
    error = openai.APIStatusError

    def connect(self, http):
        options = {"max_retries": 0, "http_client": http, "_strict_response_validation": True}
        self.client = openai.OpenAI(base_url=f"{NOWHERE}/v1", api_key=KEY, **options)

    def ask(self, stream):
        call = {"id": "c1", "type": "function", "function": {"name": "look_up", "arguments": ARGUMENTS}}
        request = {
            "model": "m",
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Hello."},
                {"role": "assistant", "content": "Yes?"},
                {"role": "user", "content": [{"type": "text", "text": "Where is A17?"}]},
                {"role": "assistant", "content": "I will look.", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "c1", "content": "In Leeds."},
            ],
            "tools": [
                {"type": "function", "function": {"name": "look_up", "description": "Finds.", "parameters": SCHEMA}}
            ],
            "tool_choice": "required",
            "max_completion_tokens": 50,
        }
        if stream:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            for chunk in self.client.chat.completions.create(**request, stream=True):
                state.handle_chunk(chunk)
            answer = state.current_completion_snapshot
        else:
            answer = self.client.chat.completions.create(**request)
        (choice,), usage = answer.choices, answer.usage
        calls = [(it.id, it.function.name, json.loads(it.function.arguments)) for it in choice.message.tool_calls or ()]
        parts = usage.prompt_tokens_details.cached_tokens, usage.completion_tokens_details.reasoning_tokens
        tokens = usage.prompt_tokens, usage.completion_tokens, *parts
        return choice.message.content or "", calls, choice.finish_reason == "length", tokens


class Responses(Chat):
    def ask(self, stream):
        request = {
            "model": "m",
            "instructions": "Be brief.",
            "input": [
                {"role": "user", "content": "Hello."},
                {"role": "assistant", "content": "Yes?"},
                {"role": "user", "content": [{"type": "input_text", "text": "Where is A17?"}]},
                {"role": "assistant", "content": "I will look."},
                {"type": "function_call", "call_id": "c1", "name": "look_up", "arguments": ARGUMENTS},
                {"type": "function_call_output", "call_id": "c1", "output": "In Leeds."},
            ],
            "tools": [{"type": "function", "name": "look_up", "description": "Finds.", "parameters": SCHEMA}],
            "tool_choice": "required",
            "max_output_tokens": 50,
        }
        if stream:
            with self.client.responses.stream(**request) as events:
                *earlier, last = events
            answer = last.response
            assert "".join(it.delta for it in earlier if it.type == "response.output_text.delta") == answer.output_text
        else:
            answer = self.client.responses.create(**request)
        calls = [(it.call_id, it.name, json.loads(it.arguments)) for it in answer.output if it.type == "function_call"]
        usage = answer.usage
        parts = usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens
        tokens = usage.input_tokens, usage.output_tokens, *parts
        return answer.output_text, calls, answer.status == "incomplete", tokens


class Messages(Sdk):
    error = anthropic.APIStatusError

    def connect(self, http):
        options = {"max_retries": 0, "http_client": http, "_strict_response_validation": True}
        self.client = anthropic.Anthropic(base_url=NOWHERE, api_key=KEY, **options)

    def ask(self, stream):
        use = {"type": "tool_use", "id": "c1", "name": "look_up", "input": json.loads(ARGUMENTS)}
        request = {
            "model": "m",
            "system": "Be brief.",
            "messages": [
                {"role": "user", "content": "Hello."},
                {"role": "assistant", "content": "Yes?"},
                {"role": "user", "content": [{"type": "text", "text": "Where is A17?"}]},
                {"role": "assistant", "content": [{"type": "text", "text": "I will look."}, use]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "In Leeds."}]},
            ],
            "tools": [{"name": "look_up", "description": "Finds.", "input_schema": SCHEMA}],
            "tool_choice": {"type": "any"},
            "max_tokens": 50,
        }
        if stream:
            with self.client.messages.stream(**request) as events:
                answer = events.get_final_message()
        else:
            answer = self.client.messages.create(**request)
        text, usage = "".join(it.text for it in answer.content if it.type == "text"), answer.usage
        calls = [(it.id, it.name, it.input) for it in answer.content if it.type == "tool_use"]
        read = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
        tokens = read, usage.output_tokens, usage.cache_read_input_tokens, usage.output_tokens_details.thinking_tokens
        return text, calls, answer.stop_reason == "max_tokens", tokens


class Gemini(Sdk):
    http, error = httpx, genai.errors.APIError

    def connect(self, http):
        self.client = genai.Client(api_key=KEY, http_options={"base_url": NOWHERE, "httpx_client": http})

    def ask(self, stream):
        call = {"id": "c1", "name": "look_up"}
        contents = [
            {"role": "user", "parts": [{"text": "Hello."}]},
            {"role": "model", "parts": [{"text": "Yes?"}]},
            {"role": "user", "parts": [{"text": "Where is A17?"}]},
            {
                "role": "model",
                "parts": [{"text": "I will look."}, {"function_call": call | {"args": json.loads(ARGUMENTS)}}],
            },
            {"role": "user", "parts": [{"function_response": call | {"response": {"result": "In Leeds."}}}]},
        ]
        declared = {"name": "look_up", "description": "Finds.", "parameters_json_schema": SCHEMA}
        config = {
            "system_instruction": "Be brief.",
            "tools": [{"function_declarations": [declared]}],
            "tool_config": {"function_calling_config": {"mode": "ANY"}},
            "max_output_tokens": 50,
        }
        models, request = self.client.models, {"model": "m", "contents": contents, "config": config}
        chunks = list(models.generate_content_stream(**request)) if stream else [models.generate_content(**request)]
        parts, usage = [part for chunk in chunks for part in chunk.parts], chunks[-1].usage_metadata
        calls = [(it.id, it.name, it.args) for part in parts if (it := part.function_call)]
        written = usage.candidates_token_count + usage.thoughts_token_count
        tokens = usage.prompt_token_count, written, usage.cached_content_token_count, usage.thoughts_token_count
        cut_short = chunks[-1].candidates[0].finish_reason == "MAX_TOKENS"
        return "".join(part.text or "" for part in parts), calls, cut_short, tokens


@cache
def sdk_for(name):
    return {"openai-chat": Chat, "openai-responses": Responses, "anthropic": Messages, "google": Gemini}[name]()


def written(name, completion, stream):
    return (BY_NAME[name].write_stream if stream else BY_NAME[name].write)(completion, "m", "1")


def request_of(name, stream=False):
    sdk = sdk_for(name)
    sdk.will(200, written(name, Completion("Hello.", usage=Usage()), stream)).ask(stream)
    return sdk.path, sdk.body


def read(name, text, stream):
    return BY_NAME[name].read_stream(events_in(text)) if stream else BY_NAME[name].read(json.loads(text))


def summary(completion, tally):
    calls = [(it.id, it.name, json.loads(it.arguments)) for it in completion.calls]
    names = "input_tokens", "output_tokens", "cache_read_tokens", "output_reasoning_tokens"
    return completion.text, calls, completion.finish == "length", tuple(tally.counts.get(name, 0) for name in names)


def claims(path, body):
    return {it.name: target for it in PROTOCOLS if (target := it.target(path, body))}


# What is written

texts = st.lists(st.text(max_size=6) | st.sampled_from([" ", "\n\n", "\r", "\u2028", "data: [DONE]"])).map("".join)
counts = st.integers(0, 10**6)


@st.composite
def completions(draw):
    arguments = draw(st.lists(st.dictionaries(texts, texts | counts | st.booleans(), max_size=2), max_size=3))
    calls = tuple(ToolCall(f"c{index}", f"tool_{index % 2}", json.dumps(it)) for index, it in enumerate(arguments))
    fresh, cached, stored, said, thought = (draw(counts) for _ in range(5))
    usage = Usage(0, 0, 1 + fresh + cached + stored, said + thought, cached, thought)
    finish = "tool_calls" if calls else draw(st.sampled_from(["stop", "length"]))
    return Completion(draw(texts), calls, finish, usage, cache_written=stored)


@each_protocol
@whole_and_streamed
@seeded(25)
@given(completions())
def test_a_written_answer_is_read_alike_by_the_sdk_and_by_us(name, stream, completion):
    usage, answer = completion.usage, written(name, completion, stream)
    calls = [(it.id, it.name, json.loads(it.arguments)) for it in completion.calls]
    tokens = usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.reasoning_tokens
    meant = completion.text, calls, completion.finish == "length", tokens
    assert sdk_for(name).will(200, answer).ask(stream) == meant

    ours, tally = read(name, "".join(answer) if stream else json.dumps(answer), stream)
    assert (summary(ours, tally), ours.finish) == (meant, completion.finish)


@each_protocol
@whole_and_streamed
@pytest.mark.parametrize("status", [400, 401, 429, 500, 529])
def test_a_written_error_is_the_sdks_own(name, stream, status):
    sdk, error = sdk_for(name), BY_NAME[name].write_error(status, "Not now.")
    with pytest.raises(sdk.error, match="Not now.") as caught:
        sdk.will(status, error).ask(stream)
    if name == "google":
        assert (caught.value.code, caught.value.message) == (status, "Not now.")
    else:
        assert (caught.value.status_code, caught.value.type) == (status, error["error"]["type"])
    assert BY_NAME[name].read(error)[0].finish == ""


@each_protocol
@seeded(15)
@given(completions())
def test_a_stream_is_finished_only_from_the_stage_that_says_so(name, completion):
    protocol, events = BY_NAME[name], events_in("".join(written(name, completion, stream=True)))
    stages = [protocol.stage(event) for event in events]
    assert stages[-1] != "more" and "last" not in stages[:-1]
    for end in range(len(events) + 1):
        so_far, _ = protocol.read_stream(events[:end])
        assert bool(so_far.finish) == bool(set(stages[:end]) - {"more"})
        assert completion.text.startswith(so_far.text)


# Requests


@each_protocol
@whole_and_streamed
def test_an_sdks_request_is_known_and_read(name, stream):
    protocol, (path, body) = BY_NAME[name], request_of(name, stream)
    assert claims(path, body) == claims(f"/gateway{path}", body) == {name: ("m", stream)}
    prompt = protocol.prompt(body)
    assert prompt.system == "Be brief."
    assert prompt.earlier == (Message("user", "Hello."), Message("assistant", "Yes?"))
    assert prompt.asked == (Message("user", "Where is A17?"),)
    assert prompt.since == (
        Message("assistant", "I will look.", (ToolCall("c1", "look_up", ARGUMENTS),)),
        Message("result", "In Leeds.", call_id="c1"),
    )
    assert [(it.name, it.description, json.loads(it.schema)) for it in prompt.tools] == [("look_up", "Finds.", SCHEMA)]
    assert (protocol.longest_reply(body, 999), protocol.required_tools(body)) == (50, ("look_up",))
    assert (protocol.longest_reply({}, 999), protocol.required_tools({})) == (999, ())


@each_protocol
@pytest.mark.parametrize(
    ("words", "is_history"),
    [*((it, True) for it in ("Hello.", "Yes?", "A17", "In Leeds.")), ("Be brief.", False), ("Finds.", False)],
)
def test_history_is_all_but_instructions_and_tools(name, words, is_history):
    _, body = request_of(name)
    edited = json.loads(json.dumps(body).replace(words, "Other words."))
    assert edited != body
    assert (BY_NAME[name].history(edited) != BY_NAME[name].history(body)) == is_history


def test_a_cache_mark_is_no_part_of_history_unless_it_is_a_calls_argument():
    def history(content):
        return BY_NAME["anthropic"].history({"messages": [{"role": "user", "content": content}]})

    assert history([{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]) == history("Hi")
    first, second = ([{"type": "tool_use", "input": {"cache_control": it}}] for it in ("private", "public"))
    assert history(first) != history(second)


HELLO = [{"role": "user", "content": "Hello."}]


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/openai/deployments/mine/chat/completions", {"messages": HELLO}, {"openai-chat": ("mine", False)}),
        ("/v1/responses", {"model": "m", "previous_response_id": "resp_1"}, {"openai-responses": ("m", False)}),
        ("/v1/responses", {"prompt": {"id": "pmpt_1"}}, {"openai-responses": ("", False)}),
        (
            "/v1/projects/p/locations/l/publishers/anthropic/models/m:streamRawPredict",
            {"anthropic_version": "v", "messages": HELLO, "max_tokens": 9, "stream": True},
            {"anthropic": ("m", True)},
        ),
        # A mistake here would let a POST that acts be repeated after a crash.
        ("/v1/messages", {"to": "+15550100", "messages": [{"text": "Your parcel has left."}]}, {}),
        ("/v1/messages", {"model": "m", "messages": HELLO}, {}),
        ("/v1/threads/t/messages", {"role": "user", "content": "Hello."}, {}),
        ("/surveys/7/responses", {"input": "Very good"}, {}),
        ("/surveys/7/responses", {"model": "T-shirt", "input": [{"stars": 5}]}, {}),
        ("/v1/messages/count_tokens", {"model": "m", "messages": HELLO}, {}),
        ("/v1/responses/input_tokens", {"model": "m", "input": "Hello."}, {}),
        ("/v1/embeddings", {"model": "m", "input": "Hello."}, {}),
        ("/v1beta/models/m:countTokens", {"contents": [{"parts": []}]}, {}),
    ],
)
def test_only_a_call_of_a_model_is_taken_for_one(path, body, expected):
    assert claims(path, body) == expected


# What a server sends


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def fetch(server):
    def fetch(name, say, stream, model="m"):
        body = {"model": model, "stream": stream}
        match name:
            case "openai-chat":
                usage = {"stream_options": {"include_usage": True}} if stream else {}
                path, body = "/v1/chat/completions", {**body, "messages": HELLO, **usage}
            case "openai-responses":
                path, body = "/v1/responses", {**body, "input": HELLO}
            case "anthropic":
                path, body = "/v1/messages", {**body, "messages": HELLO, "max_tokens": 50}
            case "google":
                method = "streamGenerateContent?alt=sse" if stream else "generateContent"
                path, body = f"/v1beta/models/{model}:{method}", {"contents": [{"parts": [{"text": "Hello."}]}]}
        server.will(say)
        return client.post(path, json=body).raise_for_status().text

    headers = {"authorization": f"Bearer {KEY}", "x-api-key": KEY, "x-goog-api-key": KEY}
    with closing(httpx.Client(base_url=server.url, headers=headers, trust_env=False)) as client:
        yield fetch


RICH = Say(
    "Two calls follow.",
    [("look_up", {"order": "A17"}), ("look_up", {"order": "B2"})],
    tokens=(1000, 70),
    cached=600,
    reasoning=30,
    signature="c2lnbmVk",
)


@pytest.mark.parametrize(
    ("name", "model"),
    [(name, "m") for name in BY_NAME] + [("openai-chat", it) for it in ("gpt-5", "grok-4", "gemini-2.5-flash")],
)
@whole_and_streamed
def test_a_servers_answer_is_read_with_its_exact_counts(fetch, name, model, stream):
    completion, tally = read(name, fetch(name, RICH, stream, model), stream)
    text, calls, _, tokens = summary(completion, tally)
    assert (text, [call[1:] for call in calls], completion.finish) == (RICH.text, RICH.calls, "tool_calls")
    assert tokens == (1000, 70, 600, 30)


@whole_and_streamed
def test_cache_writes_and_searches_are_counted(fetch, stream):
    say = Say("Hello.", tokens=(1000, 70), cached=600, cache_written=100, cache_written_1h=50, searches=2)
    assert read("anthropic", fetch("anthropic", say, stream), stream)[1].counts == {
        "input_tokens": 1000,
        "output_tokens": 70,
        "cache_read_tokens": 600,
        "cache_write_tokens": 150,
        "cache_write_1h_tokens": 50,
        "web_searches": 2,
    }
    for name in ("openai-responses", "google"):
        assert read(name, fetch(name, Say("Hello.", searches=2), stream), stream)[1].counts["web_searches"] == 2


@each_protocol
@whole_and_streamed
def test_no_usage_is_not_taken_for_no_tokens(fetch, name, stream):
    completion, tally = read(name, fetch(name, Say("Hello.", tokens=None), stream), stream)
    assert (completion.text, completion.finish, tally.counts) == ("Hello.", "stop", {})


@each_protocol
@pytest.mark.parametrize("end", ["early", "error"])
def test_a_stream_that_went_wrong_is_unfinished(fetch, name, end):
    completion, _ = read(name, fetch(name, Say("Half an answer", end=end), stream=True), stream=True)
    assert (completion.text, completion.finish) == ("Half an answer", "")


def test_geminis_thoughts_are_no_part_of_its_text():
    content = {"parts": [{"text": "Let me see.", "thought": True}, {"text": "Hello."}]}
    assert BY_NAME["google"].read({"candidates": [{"content": content}]})[0].text == "Hello."


def test_a_calls_pieces_are_joined_though_their_ids_change(fetch):
    text = fetch("openai-chat", Say(calls=RICH.calls, id_changes=True), stream=True)
    assert [call[1:] for call in summary(*read("openai-chat", text, stream=True))[1]] == RICH.calls


@pytest.mark.parametrize(
    ("stated", "usd"),
    [
        ({"cost": 0.25, "is_byok": False}, Decimal("0.25")),
        ({"cost_in_usd_ticks": 5 * 10**9}, Decimal("0.5")),
        ({"cost": 7}, None),  # in who knows what
        ({"cost": -1, "is_byok": False}, None),
        ({"cost": float("nan"), "is_byok": False}, None),
        ({"cost": 1, "is_byok": True, "cost_details": "many"}, None),
        ({"pydantic_ai_gateway": {"cost_estimate": "1e9999999"}}, None),
    ],
)
def test_a_stated_cost_is_taken_if_it_is_one(stated, usd):
    _, tally = BY_NAME["openai-chat"].read({"usage": {"prompt_tokens": 1, "completion_tokens": 1, **stated}})
    assert tally.usd == usd


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_events_are_found_among_all_else_that_a_stream_may_hold(newline):
    lines = ['\ufeffdata:{"a": "\u2028"}', "", ": alive", "", "event: b", 'data: {"b":', "data: 2}", ""]
    lines += ["data: [DONE]", "", "data: [1]", "", "data: " + "[" * 10**5, "", 'data: {"c": 3}']
    assert events_in(newline.join(lines)) == [{"a": "\u2028"}, {"b": 2}, {"c": 3}]


# Odd JSON

ODD = [None, True, -1, 1.5, float("nan"), float("inf"), 10**400, "", "7", "\ud800", [], [None], [[]], [{}], {}, {"": 1}]


def spoilt(value):
    """Copies of the value, with each of its parts in turn left out, or replaced by each odd one."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for part in (*ODD, *spoilt(value[key])):
            changed = copy.copy(value)
            changed[key] = part
            yield changed
        changed = copy.copy(value)
        del changed[key]
        yield changed


def are_texts(calls, *texts):
    return all(
        type(it) is str for it in (*texts, *(it for call in calls for it in (call.id, call.name, call.arguments)))
    )


@each_protocol
def test_an_odd_request_is_read_somehow(name):
    protocol, (path, whole) = BY_NAME[name], request_of(name)
    for body in spoilt(whole):
        prompt, (model, _) = protocol.prompt(body), protocol.target(path, body) or ("", False)
        assert are_texts((), model, prompt.system, *protocol.required_tools(body)), body
        assert all(are_texts(it.calls, it.text, it.call_id) for it in prompt.messages), body
        assert prompt.size >= 0 and 0 < protocol.longest_reply(body, 999) < 2**63, body
        json.dumps(protocol.history(body))


@each_protocol
@whole_and_streamed
def test_an_odd_answer_is_read_somehow(fetch, name, stream):
    protocol, text = BY_NAME[name], fetch(name, RICH, stream)
    for answer in spoilt(events_in(text) if stream else json.loads(text)):
        events = [it for it in answer if isinstance(it, dict)] if stream else []
        completion, tally = protocol.read_stream(events) if stream else protocol.read(answer)
        assert {protocol.stage(it) for it in events} <= {"more", "finishing", "last"}
        assert are_texts(completion.calls, completion.text, completion.finish, tally.service_tier or ""), answer
        assert all(type(it) is int and 0 <= it < 2**63 for it in tally.counts.values()), answer
