"""Which recorded call a request is. docs/production.md and `rehearse` have the rules."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from ..._effects import EffectRequest, Receiving
from ..._errors import AnswerError, RecordingError
from ..._values import decode, encode, is_as_recorded
from .._recorded import Attempt, adopt_generated
from ._new_fields import NewFields
from ._past import Past, Place, RecordedCall
from ._peers import reworded_by
from ._refusals import unanswered


class Matcher:
    """Gives each recorded call to one request at most. Those that are `accepted` are never lent."""

    def __init__(self, past: Past, accepted: Collection[str]) -> None:
        self._past, self._accepted = past, accepted
        self._left = defaultdict[tuple[str, str], deque[RecordedCall]](deque)  # by caller and effect
        for call in (past.due | past.calls).values():
            self.add(call)
        self._discarded: dict[tuple[str, str], dict[RecordedCall, None]] = {}
        self.discard(it for it in past.calls.values() if it.id not in past.due and it.request.start.seq and it.failed)
        self._reached: dict[str, Place] = {}  # how far each caller has come
        self._previous: dict[tuple[str, str], Place] = {}  # and how far among the calls of each effect
        self._highest: dict[str, int] = {}
        self._new_fields = NewFields()
        self.lent: dict[str, RecordedCall] = {}
        self.misfits: dict[str, str] = {}  # by id, why a recorded result could not be used
        self.first_new_question = ""  # to a model, in words: whatever follows its answer may differ too

    def add(self, call: RecordedCall) -> None:
        self._left[call.request.start.actor, call.request.name].append(call)

    def discard(self, calls: Iterable[RecordedCall]) -> None:
        """A model call that failed and was left out is really made if it is wanted again. An act's error stands."""
        for call in calls:
            self._discarded.setdefault((call.request.start.actor, call.request.name), {})[call] = None

    def match(self, request: EffectRequest) -> RecordedCall | None:
        caller, key = request.owner.path, (request.owner.path, request.effect.name)
        if self._discarded and not request.acts and (discarded := self._discarded.pop(key, None)):
            self._left[key] = deque(call for call in self._left[key] if call not in discarded)
        if not (left := self._left.get(key)):
            return None
        asked = Asked(request)
        call = self._same(asked, left) or (self._lender(asked, left) if request.kind == "model_call" else None)
        if call is None:
            if asked.is_model_call and not (self.first_new_question or request.traits.local):
                self.first_new_question = _how_it_differs(asked, left[0])
            return None
        if misfit := self._misfit(call.last, request):
            self.misfits[call.id] = misfit
            return None
        left.remove(call)
        adopt_generated(request, call.request.arguments)
        if request.kind == "model_call" and not asked.is_same(call.original):
            self.lent[call.id] = call
        if call.id in self._past.due:
            self._previous[key] = place = self._past.place(call, call.request.start)
            self._reached[caller] = max(place, self._reached.get(caller, place))
        return call

    def _same(self, asked: "Asked", left: deque[RecordedCall]) -> RecordedCall | None:
        if (first := left[0]).request is first.original and asked.is_exactly(first.request):  # as unchanged code asks
            return first

        def is_same(call: RecordedCall) -> bool:
            was_lent = call.request is not call.original and not (call.id in self._accepted and asked.is_model_call)
            same = (was_lent and asked.is_same(call.request)) or asked.is_same(call.original)
            return same and asked.has_identity_of(call.request)  # it may have gained one since it was sent

        return asked.first_of(filter(is_same, left))

    def _lender(self, asked: "Asked", left: deque[RecordedCall]) -> RecordedCall | None:
        request, past = asked.request, self._past
        # One that only a rehearsal made, and so is in no transcript, may have been asked about a blank.
        calls = (call for call in left if call.id not in self._accepted and call.request.start.seq)
        if (lends := request.traits.lends) is not None:
            forms = asked.encoded, self._new_fields.hidden_in(asked.encoded)

            def fits(call: RecordedCall) -> bool:
                return any(lends(call.original.arguments, it) for it in forms)

            if request.traits.loose_identity:
                whose = request.owner.path, request.effect.name
                made = (it for it in past.due.values() if (it.request.start.actor, it.request.name) == whose)
                own = reworded_by(asked.encoded, request.identity, list(filter(fits, made)))
                return asked.first_of(call for call in calls if call in own)
            return next(filter(fits, calls), None)
        if request.identity and left[0].request.identity:
            return next((call for call in calls if asked.has_identity_of(call.request)), None)
        # The call in its place: the next of its kind, unless the caller has gone on to what followed that one.
        previous = self._previous.get((request.owner.path, request.effect.name), (0, 0))
        call = next((it for it in left if it.id in past.due and past.place(it, it.request.start) > previous), None)
        if call is None or call.id in self._accepted or not asked.has_identity_of(call.request):
            return None
        passed = call.last.end and past.place(call, call.last.end) < self._reached.get(request.owner.path, (0, 0))
        return None if passed else call

    def _misfit(self, attempt: Attempt, request: EffectRequest) -> str:
        if "value" not in (result := attempt.result or {}):
            return ""
        try:
            if isinstance(request.effect, Receiving):
                request.effect.answer(request, decode(result["value"], request.returns))
            elif isinstance(result["value"], (dict, list)):
                value = decode(result["value"], request.returns)
                if request.kind == "act":
                    self._new_fields.see(result["value"], value)
        except AnswerError as error:
            return f"it{str(error).removeprefix(request.id)}"
        except RecordingError as error:
            return str(error)
        return ""

    def new_id(self, request: EffectRequest) -> str:
        stem = f"{request.owner.path}:{request.effect.name}"
        count = self._highest[stem] = max(self._highest.get(stem, 0), self._past.highest.get(stem, 0)) + 1
        return f"{stem}:{count}"


class Asked:
    """A request, for comparing with recorded ones."""

    def __init__(self, request: EffectRequest) -> None:
        self.request, self.is_model_call = request, request.kind == "model_call"
        plain = all(map(_is_own_encoding, request.arguments.values()))
        self.encoded = request.arguments if plain else encode(request.arguments)

    def is_exactly(self, recorded: Attempt) -> bool:
        return self.encoded == recorded.arguments and not (self.request.identity or recorded.identity)

    def is_same(self, recorded: Attempt) -> bool:
        return (self.encoded == recorded.arguments or self._only_gained(recorded)) and self.has_identity_of(recorded)

    def has_identity_of(self, recorded: Attempt) -> bool:
        """A call that was recorded before its effect had an identity can only go by its arguments."""
        pairs = zip(self.request.identity, recorded.identity, strict=False)
        return self.request.traits.loose_identity or all(is_as_recorded(it, before, encode(it)) for it, before in pairs)

    def first_of(self, fitting: Iterator[RecordedCall]) -> RecordedCall | None:
        """If its identity is loose, one that has the same comes before all others."""
        first = next(fitting, None)
        if first is None or not self.request.traits.loose_identity:
            return first
        return next((it for it in chain([first], fitting) if it.request.identity == self.request.identity), first)

    def _only_gained(self, recorded: Attempt) -> bool:
        """Whether it differs only by parameters and fields at their defaults, and by generated ones."""
        request, before, made_up = self.request, recorded.arguments, self.request.made_up
        parameters = request.bound.signature.parameters
        for name, parameter in parameters.items():
            value = request.arguments.get(name, parameter.default)
            if name not in before:
                same = (name,) in made_up or (type(value) is type(parameter.default) and value == parameter.default)
            elif name not in request.arguments:  # the old code gave the default in so many words
                same = _is_own_encoding(value) and value == before[name]
            else:
                same = is_as_recorded(value, before[name], self.encoded[name], made_up, (name,))
            if not same:
                return False
        return before.keys() <= parameters.keys()


def _how_it_differs(asked: Asked, call: RecordedCall) -> str:
    changes = "; ".join(call.request.changes(asked.encoded)[:3])
    return f"{unanswered(asked.request)} It differs from {call.id} (recorded != new): {changes}."


def _is_own_encoding(value: object) -> bool:
    if type(value) is str:
        return value.isascii()
    return value is None or type(value) is bool or (type(value) is int and abs(value) < 2**53)
