"""Whose answer to lend, where one caller hides several agents that had the same task and history."""

import json
import re
from collections import Counter
from typing import Any

from ._past import RecordedCall


def reworded_by(arguments: dict[str, Any], identity: tuple[Any, ...], peers: list[RecordedCall]) -> list[RecordedCall]:
    """Those of the peers, all with one request, that a new request rewords. None, if that would be a guess.

    Only their instructions tell the agents apart. So it must have kept the words that just one of them had: most of
    those if it has that one's identity, and else all.
    """
    if len({json.dumps(call.request.arguments) for call in peers}) < 2:
        return peers
    agents: dict[frozenset[str], list[RecordedCall]] = {}
    for call in peers:
        agents.setdefault(_words(call.request.arguments), []).append(call)
    counts, new, found = Counter(word for words in agents for word in words), _words(arguments), []
    for words, calls in agents.items():
        own = {word for word in words if counts[word] == 1}
        in_its_place = any(call.request.identity == identity for call in calls)
        alike = all(call.request.arguments == calls[0].request.arguments for call in calls)
        if own and alike and (own <= new or (in_its_place and 2 * len(own & new) > len(own))):
            found.append(calls)
    return found[0] if len(found) == 1 else []


def _words(arguments: dict[str, Any]) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", json.dumps(arguments, ensure_ascii=False).replace("\\n", " ").casefold()))
