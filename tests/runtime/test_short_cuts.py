"""Where the encoding and the reading of a transcript take a short cut, it gives what the long way gives."""

import json
import random
import re
import typing
from decimal import Decimal

import attrs
import pytest

from callboard.runtime import Transcript, Unrecordable, decode, encode
from callboard.runtime._core import scrub
from callboard.runtime._journal import _packs
from callboard.runtime._transcript import EventReader, Recorder
from callboard.runtime._values import SharingEncoder, _classes, _codec, encode_result, read_result, sealed, snapshot


@attrs.frozen
class Pair:
    left: typing.Any
    right: typing.Any


@attrs.frozen(eq=False)
class Couple:
    left: typing.Any
    right: typing.Any


# Many of these are equal and are written differently, or the other way round.
SCALARS = [None, True, False, 0, 1, 0.0, -0.0, 1.0, float("nan"), 2**53 - 1, 2**53, -(2**53), b"a", bytearray(b"a")]
SCALARS += [Decimal("1"), Decimal("1.0"), "", "a", "é", "\ud83d", "\0", "$text", '{"$seq":1}', "long " * 20]


def value_from(chance, depth=3, slips=None):
    """With `slips`, a few of its choices are made otherwise."""

    def choice(options):
        chosen = chance.choice(options)
        return slips.choice(options) if slips and slips.random() < 0.1 else chosen

    if not depth or chance.random() < 0.2:
        return choice(SCALARS)
    parts = [value_from(chance, depth - 1, slips) for _ in range(2)]
    kinds = [list, tuple, lambda it: it[:1], lambda it: Pair(*it), lambda it: Couple(*it)]
    kinds += [lambda it, keys=keys: dict(zip(keys, it, strict=False)) for keys in ("ab", "ba", "a", [1, 2], [True, 2])]
    return choice(kinds)(parts)


def test_two_values_are_the_same_where_their_texts_are():
    verdicts = []
    for seed in range(5000):
        one, other = (value_from(random.Random(seed), 2, slips) for slips in (None, random.Random(-seed)))
        verdicts.append(_codec.plain(one) == _codec.plain(other))
        assert _codec._same(one, other) == verdicts[-1], (one, other)
    assert 500 < sum(verdicts) < 4500


@pytest.mark.parametrize("scalar", SCALARS, ids=ascii)
def test_a_scalar_is_encoded_and_read_as_it_is_in_a_list(scalar):
    (data,) = encode([scalar])
    assert ascii([encode(scalar), encode_result(scalar, typing.Any)]) == ascii([data, data])
    assert ascii([decode(data), *read_result(data, typing.Any)]) == ascii(decode([data]) * 3)


def test_a_line_that_shares_nothing_is_read_as_json_reads_it():
    chance, reader = random.Random(0), EventReader("{}")
    odd = [float("nan"), float("inf"), 10**30, -(2**63) - 1, 1e-320, "\ud83d"]
    for seq in range(2000):
        data = {"value": encode(value_from(chance)), "odd": chance.choice([*odd, *[chance.random()] * 10])}
        raw = {"seq": seq, "time": 0, "actor": "main", "kind": "note", "cause": None, "data": data}
        assert ascii(reader.read(json.dumps(raw, ensure_ascii=chance.random() < 0.3)).encoded) == ascii(data)


def test_what_a_line_shares_is_resolved_however_its_tag_is_spelt():
    head = '{"seq":1,"time":0,"actor":"main","kind":"note","cause":null,"data":'
    for tag in ("$text", "\\u0024text"):
        assert EventReader("{}").read(f'{head}{{"text":{{"{tag}":[1,"a"]}}}}}}').encoded == {"text": "a"}


def test_a_class_that_a_hint_names_outright_is_the_first_that_a_search_finds():
    chance = random.Random(0)
    classes = [attrs.make_class(name, ["field"]) for name in "AABBC"]
    classes += [attrs.make_class("A", ["more"], bases=(classes[2],)), int, str]

    def hint_from(depth):
        if not depth:
            return chance.choice(classes)
        one, other = hint_from(chance.randrange(depth)), hint_from(chance.randrange(depth))
        return chance.choice([one | other, list[one], dict[one, other]])

    for _ in range(3 * _classes._MOST_HINTS):
        for name, cls in _classes.named_outright(hint := hint_from(3)).items():
            assert next(_classes.classes_named(name, hint)) is cls
            assert _classes.is_near(cls, hint)
    assert len(_classes._outright) <= _classes._MOST_HINTS


def test_a_header_that_has_been_read_follows_the_seed_and_the_lineage():
    recorder = Recorder(1, ())
    assert Transcript.from_jsonl(recorder.header).header["seed"] == 1
    recorder.seed = 2
    assert Transcript.from_jsonl(recorder.header).header["seed"] == 2
    recorder.lineage = {"done": []}
    assert Transcript.from_jsonl(recorder.header).header["fork"] == {"done": []}


def json_from(chance, depth):
    if not depth:
        return chance.choice([None, True, 1, 1.0, 2**60, "a", "\ud83d", "long " * 20])
    parts = [json_from(chance, chance.randrange(depth)) for _ in range(chance.randrange(6))]
    return parts if chance.random() < 0.5 else {chance.choice(["a", "b", "$", "$seq"]): part for part in parts}


def test_sealed_data_is_recorded_as_any_other_and_is_not_copied():
    chance, encoders = random.Random(0), (SharingEncoder(), SharingEncoder())
    for _ in range(500):
        data = {chance.choice(["a", "$"]): json_from(chance, 4)}
        assert snapshot(kept := sealed(data)) is kept
        assert encoders[0].write(snapshot({"body": kept})) == encoders[1].write(snapshot({"body": data}))


def test_data_that_is_too_deep_to_record_cannot_be_sealed():
    chance, data = random.Random(0), 1
    for _ in range(100):
        data = chance.choice([[0, data], {"a": data}])
    with pytest.raises(Unrecordable, match="nested"):
        snapshot(sealed({"body": data}))


def test_a_text_is_scrubbed_as_it_is_in_a_list():
    chance, words = random.Random(0), ["a b", "a+b", "a%20b", "a b/c", "é", "\\u00e9", "secret", "x"]
    for _ in range(1000):
        text, secrets = "".join(chance.choices(words, k=4)), chance.sample(words, chance.randrange(4))
        assert [scrub(text, secrets)] == scrub([text], secrets)


def test_a_pack_keeps_apart_the_long_strings_that_a_scan_of_all_would_find():
    chance = random.Random(0)

    def part():
        ends = chance.choices(["", '"', "\\", '\\"', "\n", "é"], k=2)
        return chance.choice([("x" * chance.randrange(390, 400)).join(ends), "".join(ends), [0] * 200])

    for _ in range(500):
        text = json.dumps([part() for _ in range(8)], ensure_ascii=False)
        long = [it for it in re.findall(r'"(?:[^"\\]|\\.)*"', text) if len(it) >= 400]
        assert _packs._cut_at_long_strings(text)[1::2] == long
