"""Triggers in a scratch journal, by which the database itself records who took each run and who wrote to it."""

import json
import os
import sqlite3
import time
from contextlib import closing
from typing import NamedTuple

from support.postgres import sql

# The action that is recorded, its table, operation and condition, the number of the run, and a detail.
WATCHED = [
    ("take", "runs", "UPDATE", "NEW.owner <> 0 AND NEW.epoch <> OLD.epoch", "NEW.number", "''"),
    ("free", "runs", "UPDATE", "NEW.owner = 0 AND OLD.owner <> 0", "NEW.number", "''"),
    ("aside", "runs", "UPDATE", "NEW.hold = 'aside' AND coalesce(OLD.hold, '') <> 'aside'", "NEW.number", "''"),
    ("status", "runs", "UPDATE", "NEW.status <> OLD.status", "NEW.number", "NEW.status"),
    ("event", "events", "INSERT", "true", "NEW.run", "''"),
    ("result", "results", "INSERT", "true", "NEW.run", "NEW.line"),
]
WRITES = ("status", "event", "result")
COLUMNS = "action text, run bigint, detail text, pid text, time float8, txid bigint"


class Record(NamedTuple):
    action: str
    run: str
    detail: str
    pid: str  # of the process that sent the statement
    time: float
    txid: int | None


def is_file(address):
    return "://" not in address


def signed(address):
    """Makes this process's connections tell the triggers its id. PgBouncer passes `application_name` on."""
    if not is_file(address):
        return f"{address}?application_name={os.getpid()}"
    connect = sqlite3.connect

    def connect_signed(*args, **options):
        db = connect(*args, **options)
        db.create_function("process", 0, os.getpid)
        db.create_function("clock", 0, time.time)
        return db

    sqlite3.connect = connect_signed
    return address


def install(address):
    """The journal must have its tables. A SQLite file can then be written only by processes that are `signed`."""
    if is_file(address):
        with closing(sqlite3.connect(address)) as db:
            db.execute(f"CREATE TABLE audit (place INTEGER PRIMARY KEY, {COLUMNS})")
            for action, table, operation, condition, run, detail in WATCHED:
                db.execute(f"""CREATE TRIGGER audit_{action} AFTER {operation} ON {table} WHEN {condition} BEGIN
                    INSERT INTO audit VALUES (NULL, '{action}', {run}, {detail}, process(), clock(), NULL); END""")
        return
    statements = [f"CREATE TABLE public.audit (place bigserial, {COLUMNS})"]
    for action, table, operation, condition, run, detail in WATCHED:
        statements.append(f"""CREATE FUNCTION public.audit_{action}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO public.audit VALUES (DEFAULT, '{action}', {run}, {detail},
                    current_setting('application_name'), date_part('epoch', clock_timestamp()), txid_current());
                RETURN NULL; END $$;
            CREATE TRIGGER audit_{action} AFTER {operation} ON callboard.{table}
                FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION public.audit_{action}()""")
    sql(address, ";".join(statements))


def records(address):
    query = "SELECT action, id, detail, pid, time, txid FROM audit JOIN {}runs ON run = number ORDER BY place"
    if not is_file(address):
        return [Record(*row) for row in sql(address, query.format("callboard."))]
    with closing(sqlite3.connect(address)) as db:
        return [Record(*row) for row in db.execute(query.format(""))]


def stale_writes(records):
    """Those by a process that did not hold the run: it had not taken it, or it had been freed by an earlier commit."""
    holders, last_commits, stale = {}, {}, []
    for record in records:
        if record.action == "take":
            holders[record.run] = record.pid
        elif record.action == "free":
            last_commits[record.run] = (holders.pop(record.run, None), record.txid or "none")
        elif record.action in WRITES:
            is_parting = last_commits.get(record.run) == (record.pid, record.txid)
            stale += [record] * (holders.get(record.run) != record.pid and not is_parting)
    return stale


def takeovers(records):
    """The records of runs being freed by a process that did not hold them."""
    holders, found = {}, []
    for record in records:
        if record.action == "take":
            holders[record.run] = record.pid
        elif record.action == "free" and holders.get(record.run) != record.pid:
            found.append(record)
    return found


def durable_values(records):
    return [json.loads(it.detail)[2].get("value") for it in records if it.action == "result"]
