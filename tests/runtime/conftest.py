import pytest

from callboard.runtime import Journal


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def log():
    return []


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def journal(request, tmp_path):
    """Every test that has one runs on both stores."""
    return Journal(tmp_path / "runs.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url"))
