"""Every key of a team file, defined once. Validation, suggestions and the JSON Schema all come from here."""

import copy
import re
from typing import Any

from attrs import evolve

from ...actors import Model
from .._tables._problems import folded
from .._tables._yaml import Node
from ._kinds import (
    BOUND,
    COUNT,
    DATA,
    DOLLARS,
    FLAG,
    ID,
    IDS,
    NAME,
    NAMES,
    NUMBER,
    PROSE,
    SECONDS,
    TEXT,
    ById,
    Defined,
    Either,
    Key,
    KeyReport,
    Kind,
    ListOf,
    MapOf,
    Plain,
    Record,
    Short,
    Word,
    refuse_includes,
    whole,
)
from ._modes import MODE_NAMED, MODES, Mode
from ._templates import environment_names

# Open Astra is also a chat platform. These are its keys for that.
_PLATFORM = (
    *("tier", "channels", "dream", "research", "evolution", "self_healing", "local_models", "hot_reload", "log_level"),
    *("version", "workspace", "memory", "heartbeat", "cron", "webhooks", "persona", "personas", "plugins", "gateway"),
    *("compaction", "embedding", "telemetry", "tags", "license", "session"),
)
_RESTRICTING = ("file_access", "quotas", "quota", "rate_limit", "rate_limits", "permissions", "sandbox", "security")

_DEFINED = [Defined(name) for name in ("model", "budget", "guardrails", "orchestration")]
MODEL, BUDGET, GUARDRAILS, ORCHESTRATION = _DEFINED


class _NativeTool(Kind):
    """A kind alone, or a mapping with `kind` and that tool's options. `Model` knows which kinds there are."""

    def __init__(self) -> None:
        self.schema = {"anyOf": [{"type": "string"}, {"type": "object", "required": ["kind"]}]}

    def read(self, node: Node, name: str, report: KeyReport) -> Any:
        refuse_includes(node, report)
        given = node.data()
        options = given if isinstance(given, dict) else {"kind": given}
        tool = {_snake_case(key): it for key, it in options.items()}
        if not isinstance(tool.get("kind"), str):
            report.error(node, f"{name} must name a kind, as in web_search or {{kind: web_search, max_uses: 3}}.")
        elif environment_names(str(tool)):
            report.error(node, "A native tool cannot read the environment. Write the value, or use Python.")
        else:
            tool["kind"] = _snake_case(tool["kind"])
            if isinstance(uses := tool.get("max_uses"), str) and uses.isdecimal():  # in quotes, as any count may be
                tool["max_uses"] = int(uses[:15])
            try:
                return Model("openai:any", native_tools=[tool]).native_tools[0]
            except (TypeError, ValueError) as error:
                report.error(node, str(error))
        return None


def _snake_case(word: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])|[- ]", "_", word.strip()).lower()


def _flag_or(word: str) -> Plain:
    def parse(node: Any) -> Any:
        return word if node.value.strip().lower() == word else FLAG.parse(node)

    return Plain(f"true, false or {word}", parse, anyOf=[FLAG.schema, {"enum": [word]}])


_CACHE, _FINAL = _flag_or("1h"), _flag_or("team")
_EFFORT = Word("none", "minimal", "low", "medium", "high", "xhigh", "max")
_TUNING = (
    Key("temperature", NUMBER, "The sampling temperature."),
    Key("max_output_tokens", COUNT, "The most tokens in one reply."),
    Key("max_context_tokens", COUNT, "The most tokens in one prompt."),
    Key("effort", _EFFORT, "How much it reasons; null for the model's own default.", nullable=True),
    Key("cache", _CACHE, "Whether the provider caches prompts."),
    Key("native_tools", ListOf(_NativeTool()), "The provider's own tools, such as web_search."),
)
_PRICE = Record(
    Key("input", DOLLARS, "Dollars for a million tokens read.", required=True),
    Key("output", DOLLARS, "Dollars for a million tokens written.", required=True),
    Key("cache_read", DOLLARS, "Dollars for a million tokens read from a cache."),
    Key("cache_write", DOLLARS, "Dollars for a million tokens written to a cache."),
    Key("cache_write_1h", DOLLARS, "Dollars for a million tokens written to a cache for an hour."),
    Key("search", DOLLARS, "Dollars for one web search."),
)
MODEL.kind = Either(
    Record(
        Key(
            "provider",
            NAME,
            "Who serves it, such as openai, anthropic, google or ollama. With a base_url it can be any word.",
        ),
        Key("name", NAME, "The model's name, alone or as provider:NAME.", ("model_id",)),
        Key(
            "base_url",
            NAME,
            "The server's address. It gets this file's api_key, and a key from the environment only if it is that "
            "key's own address.",
            ("endpoint",),
        ),
        Key("compatible", FLAG, "False asks the base_url in the provider's own protocol, and not in OpenAI's."),
        Key(
            "api_key",
            NAME,
            "The key, as ${NAME}. It is not recorded. If NAME is not set, the call that needs it fails.",
        ),
        *_TUNING,
        Key("settings", DATA, "Goes into each request as it is."),
        Key("price", _PRICE, "What its tokens cost."),
        Key("stream", FLAG, "Whether replies come in chunks."),
        Key("send_schema", FLAG, "Whether the server is sent the schema of a typed reply."),
        Key("timeout", SECONDS, "Seconds for one attempt."),
        Key("retries", whole(0), "Attempts after the first."),
        Key("backoff", NUMBER, "Seconds before the first retry."),
        Key("max_in_flight", COUNT, "The most calls at once."),
        Key("fallback", MODEL, "The model that is asked if this one fails."),
        ignored=["capabilities"],
    ),
    NAME,
)
BUDGET.kind = Record(
    Key("usd", DOLLARS, "The most dollars.", ("max_cost_usd_per_task",)),
    Key("tokens", whole(0), "The most tokens."),
    Key("turns", whole(0), "The most turns."),
    Key("model_calls", whole(0), "The most model calls."),
    Key("seconds", NUMBER, "The most seconds."),
)
_BUDGET = Key(
    "budget",
    BUDGET,
    "Caps on this agent and all below it, for one task. It can stand on the agent or in its orchestration.",
)
_PLACE = Word("task", "call", "result", "answer")
_GUARDRAIL = Record(
    Key("check", NAME, "The check: module:function, or a name that the caller gives.", required=True),
    Key("on", Either(ListOf(_PLACE), _PLACE), "What it is shown; by default, the answer."),
    Key("name", NAME, "Its name in the transcript; by default, the function's."),
)
GUARDRAILS.kind = ListOf(Short(_GUARDRAIL, "check"))
_GUARDRAILS = Key("guardrails", GUARDRAILS, "Checks on this agent, or on all of the pattern that it leads.")


class _Orchestration(Kind):
    """Its keys depend on its mode."""

    shape, wanted = dict, "a mapping with a mode, as in {mode: debate, participants: [pro, con]}"

    def __init__(self) -> None:
        self.mode = Key("mode", Word(*MODE_NAMED), f"One of: {', '.join(m.name for m in MODES)}.", required=True)
        self.records = {mode.names: self._record(mode) for mode in MODES}
        cases = [
            {
                "if": {"properties": {"mode": {"enum": list(names)}}, "required": ["mode"]},
                "then": record.schema | {"properties": record.schema["properties"] | {"mode": {}}},
            }
            for names, record in self.records.items()
        ]
        modes = {"mode": self.mode.kind.schema}
        self.schema = {"type": "object", "properties": modes, "required": ["mode"], "allOf": cases}

    def _record(self, mode: Mode) -> Record:
        homes: dict[str, list[str]] = {}
        for other in MODES:
            for name in (name for key in other.keys for name in key.names):
                homes.setdefault(name, []).append(other.name)
        own = ", ".join(key.name for key in (*mode.keys, _BUDGET, _GUARDRAILS))
        places = {name: f"to mode {' or '.join(of)}; {mode.name} takes {own}" for name, of in homes.items()}
        return Record(self.mode, *mode.keys, _BUDGET, _GUARDRAILS, elsewhere=places)

    def _read(self, node: Any, name: str, report: KeyReport) -> Any:
        said = next((value.value for key, (_, value) in node.value.items() if folded(key) == "mode"), "")
        mode = next((mode for mode in MODES if isinstance(said, str) and folded(said) in map(folded, mode.names)), None)
        if mode is not None:
            return self.records[mode.names].read(node, name, report)
        # With no mode to go by, it is read as the mode that knows most of its keys, to find its other mistakes.
        written = list(map(folded, node.value))
        nearest = max(self.records.values(), key=lambda record: sum(key in record.by_spelling for key in written))
        return nearest.read(node, name, report)


ORCHESTRATION.kind = _Orchestration()
_TOOLS = Record(
    Key("allow", NAMES, 'Its tools, and servers whose tools it has; "*" for all.'),
    Key("deny", NAMES, "Tools and servers that it never has."),
)
_SPAWN = Record(
    Key("enabled", FLAG, "False keeps a parent from being a controller."),
    Key("allowed_targets", IDS, "Its children."),
    unenforced=("max_depth", "max_concurrent", "max_children"),
)
_ID = Key("id", NAME, "The agent's name.", ("name",), required=True)
_OWN = (
    Key("display_name", TEXT, "The name that is shown to people."),
    Key("parent_id", ID, "The controller that can give it subtasks."),
    Key(
        "orchestration",
        ORCHESTRATION,
        "The pattern that it leads. More than two levels of patterns get a warning, and a cycle is an error.",
    ),
    _GUARDRAILS,
)
_COMMON = (
    Key("role", PROSE, "Its role, in a few words."),
    Key("description", PROSE, "What it is for, for whoever chooses among agents."),
    Key(
        "instructions",
        PROSE,
        "Its instructions, with {{name}} for a variable. Single braces are text. By default, a line made from "
        "its id and skills.",
        ("system_prompt_template", "system_prompt"),
    ),
    Key("model", MODEL, 'Its model, as "openai:NAME" or a mapping.'),
    Key("skills", NAMES, "Labels that describe it. One that names a tool grants it."),
    Key(
        "tools",
        Either(_TOOLS, NAMES),
        "Its tools: a list, or allow and deny. One that is not found is a warning. If a server might have it, "
        "the run looks there, and records a flag if it does not.",
    ),
    Key("spawn", _SPAWN, "Its children."),
    Key("max_turns", COUNT, "The most turns for one request."),
    Key("max_reasks", whole(0), "How often it is asked again after an unreadable reply."),
    _BUDGET,
)


def _agent(*keys: Key) -> Record:
    elsewhere = {
        **dict.fromkeys(["mode", "participants", "rounds", "specialists", "max_sub_agents"], "under orchestration"),
        **dict.fromkeys(["provider", "model_id", "endpoint", *(key.name for key in _TUNING)], "under model"),
        **dict.fromkeys(["allow", "deny"], "under tools"),
        **dict.fromkeys([key.name for key in (_ID, *_OWN)], "to one agent"),
        "guardrails": "at the top, for the whole team, or to one agent",
    }
    return Record(*keys, *_COMMON, ignored=_PLATFORM, unenforced=_RESTRICTING, elsewhere=elsewhere)


_AGENTS = Either(ListOf(_agent(_ID, *_OWN)), ById(_agent(evolve(_ID, required=False), *_OWN)))
_SETTINGS = Record(
    Key("provider", NAME, "The provider of a model that names none.", ("default_provider",)),
    Key(
        "model",
        MODEL,
        "The model of an agent that names none. A model of another provider takes from it only the "
        "temperature and the two limits on tokens. Its key is never passed on to another address.",
        ("default_model",),
    ),
    Key("default_agent", ID, "The same as entry."),
    *_TUNING,
    ignored=_PLATFORM,
    unenforced=_RESTRICTING,
)
_TESTS = Record(
    Key("over", BOUND, "Holds if the argument is more than this."),
    Key("at_least", BOUND, "Holds if the argument is this or more."),
    Key("under", BOUND, "Holds if the argument is less than this."),
    Key("at_most", BOUND, "Holds if the argument is this or less."),
    Key(
        "one_of",
        NAMES,
        "Holds if the argument is one of these. Letter case is ignored, so that a near miss is asked about.",
    ),
    Key(
        "not_one_of",
        NAMES,
        "Holds if the argument is none of these. Letter case counts, so that a near miss is asked about.",
    ),
)
_GATE = Record(
    Key("tool", NAME, "A tool or a server whose calls a person must allow. run_shell also guards run-shell."),
    Key("agent", ID, "An agent whose tool calls a person must allow."),
    Key(
        "when",
        Either(MapOf(_TESTS), NAME),
        "Only if this holds: tests by argument, or a module:function. order.total reaches into an argument. A "
        "function can also be a name in the caller's checks. It is plain or async, and gets the arguments "
        "that it names, or all as **arguments. The person is also asked if the rule cannot tell: the call "
        "lacks the argument (even one with a default), a number is not one, or the function raises.",
    ),
)
_APPROVAL = Record(
    Key(
        "require_approval",
        ListOf(Short(_GATE, "tool")),
        "The calls that a person must allow. A name alone is a tool. The person is asked if any item that "
        "covers the call holds, or if the tool's own approval in Python does.",
    ),
    Key(
        "auto_approve",
        NAMES,
        "Tools and servers that are excepted from a wider item of require_approval. A tool is excepted from "
        "its server, its agent or *, and a server from the last two. It does not lift an item that names the "
        "same tool, nor an approval that the tool has in Python.",
    ),
    Key("expires", NUMBER, "Seconds to wait for the person."),
    Key("timeout_ms", NUMBER, "Milliseconds to wait for the person."),
    Key(
        "default",
        Word("deny", "allow"),
        "What stands if nobody answers in time. If the tool has its own approval in Python and either side "
        "has a rule on arguments, silence allows a call only if both would. If neither has a rule, the file's "
        "expires and default replace the tool's.",
        ("default_on_timeout",),
    ),
)
_OAUTH = Record(
    Key("issuer", NAME, "The address of the authorisation server.", required=True),
    Key("client_id", NAME, "The client's id there.", required=True),
    Key("client_secret", NAME, "The client's secret, as ${NAME}.", required=True),
    Key("scopes", Either(NAMES, NAME), "The scopes to ask for; by default, the issuer's own."),
)
_SERVER = (
    Key("transport", Word("stdio", "http", "streamable-http"), "stdio for a command, and http for a url."),
    Key("command", Either(ListOf(TEXT), TEXT), "The command that starts it."),
    Key("args", ListOf(TEXT), "More words for the command."),
    Key("env", MapOf(TEXT), "The command's environment."),
    Key("cwd", NAME, "Where the command runs; by default, this file's folder."),
    Key("url", NAME, "The address of a server that is running."),
    Key("headers", MapOf(TEXT), "Headers for the url."),
    Key(
        "oauth",
        _OAUTH,
        "Client credentials, with which tokens for the url are fetched. They are renewed too. The url and the "
        "issuer must be HTTPS, or on this machine.",
    ),
    Key("instructions", FLAG, "False keeps the server's own instructions out of the prompt."),
    Key("only", NAMES, "The only tools to take from it."),
    Key("timeout", SECONDS, "Seconds for one call."),
)
_SERVERS = Either(
    MapOf(Record(*_SERVER, Key("prefix", TEXT, "Goes in front of its tools' names."))),
    ListOf(
        Record(
            Key("name", NAME, "Its tools are named mcp:NAME:TOOL.", required=True),
            *_SERVER,
            elsewhere={"prefix": "to a server in a mapping; in a list, its tools are named mcp:SERVER:TOOL"},
        )
    ),
)
_TOOL = Record(
    Key("function", NAME, "A Python function, as module:function."),
    Key(
        "agent",
        ID,
        "An agent or a pattern of this file, which is given a task. Only those who list this tool's name get "
        "it. It keeps its own tools, less those that its caller denies or that the parents above its caller "
        "do not allow. The file's approval covers its calls. A cycle is an error.",
    ),
    Key("description", TEXT, "What the model is told of it."),
    Key("final", _FINAL, "Whether its result is the agent's answer; with team, that of the whole team."),
    Key("errors", Word("show", "hide", "stop"), "Whether the agent reads an error's text, does not, or stops."),
    elsewhere={"approval": "at the top, with this tool under require_approval"},
)
_CONVERSATION = Record(
    Key("keep", Word("answers", "all"), "all also keeps each agent's tool calls and results."),
    Key("max_tasks", COUNT, "The most tasks that are kept."),
    Key("max_tokens", COUNT, "The most tokens that are kept."),
    Key("summariser", ID, "The agent that sums up what would be dropped.", ("summarizer",)),
)
FILE = Record(
    Key("agents", _AGENTS, "The agents: a list in which each has an id, or a mapping by id.", required=True),
    Key(
        "entry",
        ID,
        "The agent that is given the task; by default, the one leader that no other uses. A leader has "
        "members, or agents as tools. With none, it is the only agent besides the summariser.",
    ),
    Key("settings", _SETTINGS, "The agents' defaults."),
    Key(
        "defaults",
        _agent(),
        "Keys for every agent that does not set them. tools and budget are taken part by part, so an agent's "
        "own allow keeps the default deny.",
    ),
    Key(
        "tool_groups",
        MapOf(NAMES),
        "Lists of tools, for which $name stands. It can stand in allow, deny, a grant, approval and another group.",
    ),
    Key(
        "tools",
        MapOf(Short(_TOOL, "function")),
        "Tools by name: a module:function, or a mapping. A mapping with neither function nor agent sets "
        "options for the tool of that name from Python or a server, or for all of a server's tools.",
    ),
    Key(
        "mcp_servers",
        _SERVERS,
        "MCP servers: a mapping by name, or a list in which each has a name. In a list, tools are named "
        "mcp:SERVER:TOOL, and mcp:SERVER:* is all of them.",
    ),
    Key("approval", _APPROVAL, "The tool calls that wait for a person."),
    Key(
        "guardrails",
        GUARDRAILS,
        "Checks on the whole team. They hold for agents that are tools too. An item can be a check alone.",
    ),
    Key("conversation", _CONVERSATION, "What a chat with this team keeps."),
    ignored=(*_PLATFORM, "skills"),
    unenforced=_RESTRICTING,
    elsewhere=dict.fromkeys(["id", "orchestration"], "to an item of agents") | {"model": "under settings"},
    anchors=True,
)


def team_file_schema() -> dict[str, Any]:
    """The JSON Schema of a team file, for editors."""
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Callboard team file"}
    return copy.deepcopy(head | FILE.schema | {"$defs": {it.name: it.kind.schema for it in _DEFINED}})
