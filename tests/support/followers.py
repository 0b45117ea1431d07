"""A follower that comes back after each of a run's owners, and judges what it is given by the transcripts."""

from collections import Counter

from callboard.runtime._journal import store_of
from callboard.runtime._journal._feed import Feed
from callboard.runtime._journal._rows import RunRows


def keys(events):
    """Of the events that an effect has. Two chunks of one attempt differ by their values."""
    found = ((it.kind, it.data) for it in events if it.kind in ("effect", "result", "chunk", "abandon"))
    return Counter((kind, it["id"], it["attempt"], kind == "chunk" and it["value"]) for kind, it in found)


class Follower:
    def __init__(self, journal, run_id):
        self.journal, self.id, self.given, self.steady = journal, run_id, [], Feed()

    def look(self):
        with store_of(self.journal).database.reading() as reading:
            rows = RunRows.of(self.journal.path, reading.read_run(self.id))
        if rows is None:
            return
        news = [row for row in rows.events if row[:2] > (self.steady.revision, self.steady.seq)]
        self.given += self.steady.extend(rows.header, news)
        anew = list(Feed().extend(rows.header, rows.events))
        assert anew == self.given, "A follower that comes later is given other events."
        assert [it.cursor for it in anew] == list(range(1, len(anew) + 1))
        given, transcript = keys(anew), self.journal.transcript(self.id)
        assert max(given.values(), default=1) == 1, f"A follower got an event twice: {given.most_common(1)}"
        assert not keys(transcript) - given, f"A follower missed {keys(transcript) - given}."
        turns = Counter(repr(it.encoded["reply"]) for it in transcript.filter("turn"))
        assert not turns - Counter(repr(it.encoded["reply"]) for it in anew if it.kind == "turn"), "A turn was missed."
