"""The tables of format 2, for both databases. docs/formats.md says what each column means."""

from ._queue import IS_OPEN

RUNS = """id TEXT NOT NULL UNIQUE, main TEXT NOT NULL, header TEXT NOT NULL, started_at {real} NOT NULL,
    revision INTEGER NOT NULL, status TEXT NOT NULL, questions TEXT NOT NULL, error TEXT"""
EVENTS = """run {int} NOT NULL, revision INTEGER NOT NULL, seq INTEGER NOT NULL, wall {real} NOT NULL,
    crc {int} NOT NULL, line TEXT NOT NULL, UNIQUE (run, revision, seq)"""
RESULTS = "run {int} NOT NULL, crc {int} NOT NULL, line TEXT NOT NULL"

# All that follows is new in format 2, which changes no row of format 1.
NEW_COLUMNS = {
    "updated_at": "{real}", "stop": "TEXT", "reason": "TEXT", "result": "TEXT", "waits": "TEXT", "session": "TEXT",
    "turn": "{int}", "hold": "TEXT", "hold_note": "TEXT", "due": "{real}",
} | dict.fromkeys(["mailed", "crashes", "owner", "epoch", "writes"], "{int} NOT NULL DEFAULT 0")  # fmt: skip
NEW_TABLES = {
    "blobs": "(run {int} NOT NULL, digest TEXT NOT NULL, base64 TEXT NOT NULL, UNIQUE (run, digest))",
    "packs": "(run {int} PRIMARY KEY, data {bytes} NOT NULL)",
    "texts": "(digest {bytes} NOT NULL UNIQUE, data {bytes} NOT NULL)",
    "uses": "(run {int} NOT NULL, digest {bytes} NOT NULL, PRIMARY KEY (run, digest)) {narrow}",
    "mail": """(
        run {int} NOT NULL, seq {int} NOT NULL, kind TEXT NOT NULL, key TEXT, sent_at {real} NOT NULL,
        taken INTEGER NOT NULL DEFAULT 0, problem TEXT, body TEXT NOT NULL,
        PRIMARY KEY (run, seq), UNIQUE (run, kind, key)
    )""",
    "owners": "(id {int} PRIMARY KEY, until {real} NOT NULL, signed INTEGER NOT NULL)",
}
NEW_INDEXES = (
    "CREATE INDEX runs_due ON runs (main, due) WHERE owner = 0 AND due IS NOT NULL",
    "CREATE INDEX runs_owned ON runs (owner) WHERE owner <> 0",
    "CREATE INDEX runs_by_session ON runs (session, number) WHERE session IS NOT NULL",
    f"CREATE INDEX runs_open ON runs (session, turn) WHERE session IS NOT NULL AND {IS_OPEN}",
    "CREATE INDEX uses_by_text ON uses (digest)",
)
# The columns of the rows that belong to one run, beside `run`.
PARTS = {
    "events": "revision, seq, wall, crc, line",
    "results": "crc, line",
    "blobs": "digest, base64",
    "packs": "data",
    "uses": "digest",
    "mail": "seq, kind, key, sent_at, taken, problem, body",
}


def to_format_2(types: dict[str, str]) -> list[str]:
    statements = [f"ALTER TABLE runs ADD COLUMN {name} {kind}" for name, kind in NEW_COLUMNS.items()]
    statements += [f"CREATE TABLE IF NOT EXISTS {name} {columns}" for name, columns in NEW_TABLES.items()]
    return [statement.format_map(types) for statement in (*statements, *NEW_INDEXES)]


# What format 1 did not say. A worker looks once at a run whose question may have expired.
UPDATED_AT = (
    "coalesce((SELECT wall FROM events WHERE run = number ORDER BY revision DESC, seq DESC LIMIT 1), started_at)"
)
DUE = """CASE WHEN status = 'running' OR (status = 'waiting' AND questions LIKE '%"expires_at": "%') THEN 0 END"""
