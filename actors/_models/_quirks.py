"""What a server refuses or ignores: known from its address or the model's name, or else learnt from its refusal.

- Mistral, DeepSeek, Ollama and models with open weights get the limit as `max_tokens`, since they refuse or ignore
  `max_completion_tokens`.
- Mistral gets call ids of nine characters, and no `stream_options`.
- DeepSeek gets no schema, and gets its reasoning back.
- Groq gets no schema beside tools.

A server that refuses a schema, `stream_options`, either name of the limit, or tools outside the Responses API is
asked again without it, within the same recorded call. That `Model` remembers it, and also a reply that ran past the
limit.
"""

import re
from urllib.parse import urlsplit

from attrs import evolve, frozen

from ._errors import ModelError
from ._prompt import Prompt

# By the server's host, or by the names under which the company serves its own models.
_COMPANIES = {
    "deepseek": ("api.deepseek.com", r"deepseek-(chat|reasoner|flash|v\d[\w.-]*)"),
    "gemini": ("generativelanguage.googleapis.com", r"gemini-[\w.-]+"),
    "groq": ("api.groq.com", ""),
    "mistral": ("api.mistral.ai", r"(open-)?[a-z]+tral-[\w.-]+"),
    "ollama": ("ollama.com", r"[\w./-]+:[\w.-]+"),
    "openrouter": ("openrouter.ai", ""),
    "xai": ("api.x.ai", r"grok-[\w.-]+"),
}
_OLLAMA_PORT = 11434
_OPEN_WEIGHTS = re.compile(r"llama|qwen|gemma|deepseek|[a-z]tral|phi-?\d|gpt-oss|glm|kimi|granite", re.I)
_SCHEMA = re.compile(r"schema|response.?(format|mime)|json.mode|output_config|structured output|NativeOutput", re.I)


@frozen
class Quirks:
    company: str = ""
    max_tokens: bool = False  # it knows the limit on a reply only by this older name
    stream_options: bool = True
    responses: bool = False  # it must be asked over the Responses API
    refused_schemas: frozenset[tuple[str, bool]] = frozenset()  # each with whether tools went with it

    def schema_of(self, prompt: Prompt) -> str | None:
        """The prompt describes the reply in words too, and every reply is checked, so a schema can be left out."""
        tools = bool(prompt.tools)
        refused = self.company == "deepseek" or (self.company == "groq" and tools)
        return None if refused or (prompt.schema, tools) in self.refused_schemas else prompt.schema


def known_quirks(prefix: str, model: str, url: str) -> Quirks:
    parts = urlsplit(url)
    if parts.hostname == "api.openai.com":
        return Quirks()
    found = [name for name, (host, _) in _COMPANIES.items() if name == prefix or host == parts.hostname]
    found += ["ollama"] if parts.port == _OLLAMA_PORT else []
    found += [name for name, (_, names) in _COMPANIES.items() if re.fullmatch(names, model)]
    company = found[0] if found else ""
    older = company in ("deepseek", "mistral", "ollama") or bool(_OPEN_WEIGHTS.search(model))
    return Quirks(company, max_tokens=older, stream_options=company != "mistral")


def adapted(quirks: Quirks, prompt: Prompt, error: ModelError) -> Quirks:
    """With what a refusal shows of the server. They are unchanged if it shows nothing."""
    said = str(error)
    if error.kind != "rejected" or error.billed:
        return quirks
    if error.status in (404, 405) and quirks.responses:  # a gateway that lacks it
        return evolve(quirks, responses=bool(prompt.native_tools))
    if re.search("v1/responses|Responses API", said):
        return evolve(quirks, responses=True)
    if error.status not in (None, 400, 422):
        return quirks
    if re.search("extra.forbidden|not permitted|unsupported|not supported|unknown|unrecognized", said, re.I):
        if ("max_tokens" if quirks.max_tokens else "max_completion_tokens") in said:
            return evolve(quirks, max_tokens=not quirks.max_tokens)
        if "stream_options" in said:
            return evolve(quirks, stream_options=False)
    if not quirks.company and re.search(r"length of 9|role 'user' after role 'tool'", said):
        return evolve(quirks, company="mistral")
    if not quirks.company and "reasoning_content" in said:
        return evolve(quirks, company="deepseek")
    if prompt.schema and _SCHEMA.search(said):
        return evolve(quirks, refused_schemas=quirks.refused_schemas | {(prompt.schema, bool(prompt.tools))})
    return quirks
