"""Small agents for tests of patterns."""

from callboard.actors import Agent, Scripted


def says(name, *replies, **options):
    return Agent(name, Scripted(replies, **options))


def always(name, reply, **options):
    return says(name, reply, cycle=True, **options)


def flags(run):
    return [event.data["text"] for event in run.transcript.filter("flag")]


def turns_of(run, agent):
    return [turn for turn in run.transcript.turns() if turn.agent == agent]


def one_turn_each(member):
    """The range of a team whose agents have no tools and reply readably."""
    if isinstance(member, Agent):
        return 1, 1
    return member.turn_range(one_turn_each) if hasattr(member, "turn_range") else (0, 0)
