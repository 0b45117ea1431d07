"""Other frameworks' agents, run on the kernel.

A hosted function runs in the kernel like any other code. A context variable holds its `Guest`, and the loop and every
patch ask only whether that is set. One `await client.post(...)` goes through these files:

- _patches.py: httpx's transport hands the request to `send`. All other patches are here too.
- _transport.py: a `Download` starts a task for the call, and gives the client a response that is fed by its chunks and
  its result.
- _model_call.py: if one of _protocols/ knows the request, `ModelCall` reserves its cost, and afterwards records a turn.
- _http_call.py: `HTTPCall` calls the effect with a redacted request. Its identity is the task's descent, from
  _guest.py, and only breaks ties.
- _connections.py: the real request goes through a copy of the client's transport. A response from _stand_ins.py is
  taken in by the same code.
"""

from ._hosted import hosted

__all__ = ["hosted"]
