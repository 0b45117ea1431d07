"""Sums of what a transcript says was spent."""

from decimal import Decimal

FIELDS = ("turns", "model_calls", "input_tokens", "output_tokens", "usd")


def assert_usage_adds_up(run):
    """The outcome's usage is that of the transcript's turns and tool calls, and that of its agents."""
    usage, events = run.result.usage, run.transcript.filter(["turn", "tool"])
    for name in FIELDS:
        assert getattr(usage, name) == sum((event.data["usage"][name] for event in events), Decimal(0)), name
        assert getattr(usage, name) == sum(getattr(share, name) for share in usage.by_agent.values()), name
    assert len(run.transcript.filter("start")) == len(run.transcript.filter("finish"))
