"""All that actors and agents put in a transcript. Users' golden files hold these, so nothing here may change."""

from ..runtime._core import Form
from ..runtime._core import attachment as attachment

# Events: the kind, and then the fields.
SPAWN = ("spawn", "type")
MESSAGE = ("message", "sender", "message")
REPLY = ("reply", "sender", "value")
ERROR_REPLY = ("reply", "sender", "error")
DEAD_LETTER = ("dead_letter", "sender", "message", "reason")
FAILURE = ("failure", "error")
RESTART = ("restart",)
STOP = ("stop",)
START = ("start", "name", "type")
TURN = (
    "turn", "agent", "turn", "started", "persona", "conversation", "task", "instruction", "inputs", "history",
    "expects", "options", "tools", "reply", "error", "usage",
)  # fmt: skip
TOOL = ("tool", "agent", "turn", "started", "id", "name", "arguments", "ok", "result", "usage")
FINISH = ("finish", "name", "stop", "reason", "answer", "usage")
ATTACHMENTS, CITATIONS = "attachments", "citations"  # further fields of those three, each only where it has any
HIDDEN_ERROR = "error"  # a further field of a tool's event, if the agent was not told what went wrong
GUARDRAIL = ("guardrail", "agent", "name", "on", "id", "decision", "reason", "text")
RETRY = ("retry", "agent", "model", "wait", "reason")
INCOMPLETE = ("incomplete", "agent", "text")
FLAG = ("flag", "text")

# What actors send, and what their users may.
stopped = Form("Stopped", "actor error")
topic = Form("Topic", "name")
restart = Form("Restart", "max_restarts within backoff")
mailbox = Form("Mailbox", "capacity overflow")
approval = Form("Approval", "expires default when?")
tool = Form("Tool", "name description schema invoke approval check final? errors?")
team = Form("Team", "guardrails?")  # what every agent and pattern has gained
request = Form("Request", "task instruction inputs expects options handoffs attachments?")
job = Form("Request")  # it carries one
response = Form("Response", "answer stop")
note = Form("Note", "sender kind text value call_id attachments? owner?")
view = Form(
    "View",
    "agent task persona instruction inputs history since conversation expects options handoffs tools turn attachments?",
)
outcome = Form("Outcome", "answer stop reason detail usage member started ended conversation citations?")
conversation = Form("Conversation", "notes usage keep? max_tasks? max_tokens? memory?")
usage = Form("Usage", "turns model_calls input_tokens output_tokens cached_tokens reasoning_tokens usd agents")
budget = Form("Budget", "turns model_calls tokens usd seconds")

# What a policy answers with.
call = Form("Call", "name arguments id")
handoff = Form("Handoff", "target note id")
reply = Form("Reply", "text calls opaque complete citations?")
citation = Form("Citation", "url title text")
choice = Form("Choice", "name reasoning")
review = Form("Review", "approved feedback score")
subtask = Form("Subtask", "task assignee")
plan = Form("Plan", "steps")
verdict = Form("Verdict", "value summary reason")

# A model call's arguments and result.
prompt = Form("Prompt", "system earlier asked since tools schema effort? native_tools?")
message = Form("Message", "role text calls call_id opaque attachments?")
tool_call = Form("ToolCall", "id name arguments")
tool_spec = Form("ToolSpec", "name description schema")
completion = Form(
    "Completion", "text calls finish usage cache_written opaque citations? cache_written_1h? searches? usd? model?"
)
price = Form("Price", "input output cache_read cache_write cache_write_1h? search?")

# A hosted function's effects, and the result of a request.
HOSTED_MODEL, HOSTED_HTTP, HOSTED_SEED, HOSTED_PRICE = "model", "http", "hosted_seed", "hosted_price"
http_response = Form("HTTPResponse", "status headers body completion?")

# A model, where it is a run's argument.
model = Form(
    "Model",
    "name base_url api_key client temperature max_output_tokens max_context_tokens trim settings send_schema stream "
    "price timeout retries backoff fallback max_in_flight effort? cache? native_tools? _limit",
)

# An MCP server; the key of its instructions among its tools; and that of a changed list in a call's result or error.
mcp_server = Form("MCPTools", "name command env cwd url headers only prefix approval timeout auth? instructions?")
MCP_INSTRUCTIONS, MCP_TOOLS = "instructions", "mcp_tools"

# The types in `spawn` and `start` events.
worker = Form("Worker")
function = Form("Function")

# Coroutines, as a deadlock's report and a schedule name them.
team_call = Form("Team.__call__")
seat_ask = Form("Seat._ask")
work = Form("Worker.work")
agent_work = Form("Agent._work")
pattern_work = Form("Pattern._work")
gathered_ask = Form("branch")
tool_task = Form("Caller._run_one")
tool_result = Form("Caller._result")
restart_pause = Form("_pause")
