"""A look into a journal's tables, in either store."""

from callboard.runtime._journal import store_of
from callboard.runtime._journal._database import Sql
from callboard.runtime._journal._writer import opened


def select(journal, statement):
    with store_of(journal).database.reading() as reading:
        return reading.run(Sql([statement]))[0]


def change(journal, statement, **values):
    with opened(store_of(journal).database) as writer:
        writer.run_blocking(Sql([statement], values, writes=True))
