"""Events' data as attributes, under version 0.1.0 of OpenTelemetry's GenAI conventions.

Where that version renamed an attribute, the former name stands beside the new, since many backends read only that.
"""

from base64 import b64encode
from typing import Any

from ._prompt import json_or_text

Attributes = dict[str, Any]

# Any other prefix is the provider's name as it stands.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google-cloud": "gcp.vertex_ai",
    "google": "gcp.gemini",
    "moonshotai": "moonshot_ai",
    "openai": "openai",
    "xai": "x_ai",
}
_NUMBERS = ("temperature", "top_p", "frequency_penalty", "presence_penalty")
_WHOLE_NUMBERS = ("top_k", "seed")
_FINISHES = {
    **dict.fromkeys(("end_turn", "stop_sequence", "eos", "eos_token", "completed"), "stop"),
    **dict.fromkeys(("tool_calls", "tool_use", "function_call"), "tool_call"),
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("refusal", "safety"), "content_filter"),
}


def of_member(kind: str, name: str) -> Attributes:
    return {"gen_ai.operation.name": f"invoke_{kind}", "gen_ai.agent.name": name, f"gen_ai.{kind}.name": name}


def of_tool(call: dict[str, Any]) -> Attributes:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.agent.name": call["agent"],
        "gen_ai.tool.name": call["name"],
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call["id"],
    }


def of_guardrail(decision: dict[str, Any]) -> Attributes:
    own = {f"callboard.guardrail.{name}": decision[name] for name in ("name", "on", "decision")}
    return {**own, "gen_ai.tool.call.id": decision["id"] or None}


def guardrail_content(decision: dict[str, Any]) -> Attributes:
    return {f"callboard.guardrail.{name}": decision[name] for name in ("reason", "text") if decision[name]}


def of_request(asked: dict[str, Any]) -> Attributes:
    (prefix, _, model), settings = asked["model"].partition(":"), asked["settings"]
    numbers = {name: value for name, value in settings.items() if type(value) in (int, float)}
    stops = settings.get("stop_sequences") or settings.get("stop")
    effort = asked["prompt"].get("effort") or settings.get("reasoning_effort")
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _provider(prefix.removeprefix("gateway/")),
        "gen_ai.request.model": model,
        "gen_ai.request.max_tokens": asked["max_output_tokens"],
        "gen_ai.request.stop_sequences": [stops] if isinstance(stops, str) else stops,
        "gen_ai.request.reasoning.level": effort if isinstance(effort, str) else None,
        "gen_ai.output.type": "json" if asked["prompt"]["schema"] else "text",
        **{f"gen_ai.request.{name}": float(numbers[name]) for name in _NUMBERS if name in numbers},
        **{f"gen_ai.request.{name}": numbers.get(name) for name in _WHOLE_NUMBERS},
    }


def of_hosted_request(asked: dict[str, Any]) -> Attributes:
    provider = _provider(str(asked["protocol"]))
    return {"gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.request.model": asked["model"]}


def error_type(error: dict[str, Any]) -> str:
    """Of a `ModelError`, or of a hosted call's `RequestFailed`."""
    details = error.get("attributes", {})
    status = details.get("status") or (isinstance(got := details.get("response"), dict) and got.get("status"))
    return str(details.get("error") or status or details.get("kind") or error["type"])


def _provider(prefix: str) -> str:
    """A prefix such as "openai-responses" names a provider, and then one of its protocols."""
    return _PROVIDERS.get(prefix) or _PROVIDERS.get(prefix.partition("-")[0], prefix)


def of_stream(first_chunk: float) -> Attributes:
    return {"gen_ai.request.stream": True, "gen_ai.response.time_to_first_chunk": first_chunk}


def of_reply(reply: dict[str, Any]) -> Attributes:
    usage = reply["usage"] or {}
    return {
        "gen_ai.response.finish_reasons": [reply["finish"]],
        "gen_ai.usage.input_tokens": usage.get("input_tokens"),
        "gen_ai.usage.output_tokens": usage.get("output_tokens"),
        "gen_ai.usage.cache_read.input_tokens": usage.get("cached_tokens") or None,
        "gen_ai.usage.cache_write.input_tokens": reply["cache_written"] or None,
        "gen_ai.usage.cache_creation.input_tokens": reply["cache_written"] or None,
        "gen_ai.usage.reasoning.output_tokens": usage.get("reasoning_tokens") or None,
    }


def request_content(asked: dict[str, Any]) -> Attributes:
    prompt = asked["prompt"]
    tools = [
        {
            "type": "function",
            "name": it["name"],
            "description": it["description"],
            "parameters": json_or_text(it["schema"]),
        }
        for it in prompt["tools"]
    ]
    return {
        "gen_ai.input.messages": [_message(it) for part in ("earlier", "asked", "since") for it in prompt[part]],
        "gen_ai.system_instructions": [{"type": "text", "content": prompt["system"]}] if prompt["system"] else [],
        **({"gen_ai.tool.definitions": tools} if tools else {}),
    }


def reply_content(reply: dict[str, Any]) -> Attributes:
    finish = _FINISHES.get(word := reply["finish"].lower(), word)
    finish = "tool_call" if finish == "stop" and reply["calls"] else finish
    return {"gen_ai.output.messages": [{**_message({**reply, "role": "assistant"}), "finish_reason": finish}]}


def _message(message: dict[str, Any]) -> dict[str, Any]:
    blobs = list(map(_blob, message.get("attachments", ())))
    if message.get("call_id"):
        response = {"type": "tool_call_response", "id": message["call_id"], "response": message["text"]}
        return {"role": "tool", "parts": [response, *blobs]}
    texts = [{"type": "text", "content": message["text"]}] if message["text"] else []
    calls = [
        {"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": json_or_text(call["arguments"])}
        for call in message["calls"]
    ]
    return {"role": message["role"], "parts": [*texts, *blobs, *calls]}


def _blob(attachment: dict[str, Any]) -> dict[str, Any]:
    media_type, content = attachment["media_type"], b64encode(attachment["data"]).decode()
    modality = "image" if media_type.startswith("image/") else "document"
    return {"type": "blob", "modality": modality, "mime_type": media_type, "content": content}
