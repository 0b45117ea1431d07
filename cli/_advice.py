"""The library words its advice for Python. At the command line the same is done with flags."""

_ADVICE = {
    " or pass api_key=; for a local server, pass base_url=": "; for a local server, give --base-url",
    "pass api_key=.": "for a server that needs one, set its address in the environment, not with --base-url.",
    "heck base_url": "heck --base-url",
    "name and base_url": "name and --base-url",
    "Give the model a price, or cap tokens instead": "Give --price, which is 0 for a free model",
    "The reply was cut off. Give a shorter one.": "The reply was cut off. Raise --max-output-tokens, or ask for less.",
    "Call it 'request', or say which it is.": "Call it 'request', or give --request-column.",
    "Call it 'route', or say which it is.": "Call it 'route', or give --route-column.",
    "Add a reply, or pass cycle=True.": "Add a reply.",
    "Give live() a journal, so that the run can wait, or on_question= or remote=.": (
        "Run it at a terminal, or with --journal FILE, so that it can wait for `callboard answer`."
    ),
    "Give a model or a script for the run,": "Give --model or --script,",
    "Give it among the variables.": "Give it with --var.",
    "Define it under tools, or pass it in.": "Define it under tools, or give --tools.",
    " Give live() a remote=.": " Start such a run from Python.",
}


def in_flags(text: str) -> str:
    for python, flags in _ADVICE.items():
        text = text.replace(python, flags)
    return text
