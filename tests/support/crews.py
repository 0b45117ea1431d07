"""Shorthand for the tests of directed teams."""

from callboard.actors import Agent, Scripted


def says(name, *replies, tools=(), budget=None, **script):
    return Agent(name, Scripted(replies, **script), tools=tools, budget=budget)


def always(name, reply, **options):
    return says(name, reply, cycle=True, **options)


def turns_of(run, agent):
    return [turn for turn in run.transcript.turns() if turn.agent == agent]


def flags(run):
    return [event.data["text"] for event in run.transcript.filter("flag")]


def one_turn(member):
    return 1, 1
