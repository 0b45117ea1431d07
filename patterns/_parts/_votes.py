"""Counting ballots."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from numbers import Rational, Real
from typing import TypeVar

T = TypeVar("T")
Weight = float | Decimal | Fraction

_FLOAT_ERROR = Fraction(1, 10**12)  # relative, and far above what rounding leaves


def consensus_vote(ballots: Iterable[T]) -> T:
    """The choice with the most ballots. A tie goes to the earliest ballot."""
    if isinstance(ballots, (str, bytes, Mapping)):
        raise TypeError(f"consensus_vote takes a list of choices, such as ['a', 'b', 'a'], not {ballots!r}.")
    return weighted_vote((choice, 1) for choice in ballots)


def weighted_vote(ballots: Iterable[tuple[T, Weight]]) -> T:
    """The choice with the most weight. A tie goes to the earliest ballot, and float error does not break one."""
    choices: list[T] = []
    totals: list[Fraction] = []
    places: dict[T, int] = {}
    slack = Fraction(0)
    for ballot in ballots:
        if not isinstance(ballot, (tuple, list)) or len(ballot) != 2:
            raise TypeError(f"A weighted ballot is a pair, such as ('a', 2.5), not {ballot!r}.")
        choice, weight = ballot
        try:
            place = places.setdefault(choice, len(choices))
        except TypeError:  # a list or a dict can be voted for too
            place = choices.index(choice) if choice in choices else len(choices)
        if place == len(choices):
            choices.append(choice)
            totals.append(Fraction(0))
        totals[place] += _exact(choice, weight)
        if not isinstance(weight, (Rational, Decimal)):
            slack = _FLOAT_ERROR
    if not choices:
        raise ValueError("There are no ballots to count. A vote needs at least one.")
    enough = max(totals) * (1 - slack)
    return next(choice for choice, total in zip(choices, totals, strict=True) if total >= enough)


def _exact(choice: object, weight: object) -> Fraction:
    if not isinstance(weight, (Real, Decimal)):
        raise TypeError(f"The weight of the ballot for {choice!r} must be a number, not {weight!r}.")
    if not (isinstance(weight, Rational) or math.isfinite(weight)) or weight < 0:
        raise ValueError(f"The weight of the ballot for {choice!r} must be finite and zero or more, not {weight!r}.")
    return Fraction(weight if isinstance(weight, (Rational, Decimal)) else float(weight))
