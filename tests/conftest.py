import gc
import os
from importlib.util import find_spec

import pytest
from support.postgres import PgBouncer, Postgres, find_pgbouncer, find_postgres

collect_ignore = ["frameworks"]  # they need an environment of their own: `make test-frameworks`


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk the SDKs and all the tests


def need(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")


@pytest.fixture(scope="session")
def postgres():
    """One server for all of a process's tests, so a test that stops it must start it again."""
    need(find_postgres(), "PostgreSQL")
    need(find_spec("psycopg"), "psycopg")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    need(find_pgbouncer(), "PgBouncer")
    with PgBouncer(postgres) as pool:
        yield pool


@pytest.fixture
def postgres_url(postgres):
    url = postgres.new_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    """Where an empty journal can be made, in each store."""
    return str(tmp_path / "runs.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")
