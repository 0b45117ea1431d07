import pytest

from callboard.runtime import Journal


@pytest.fixture
def log():
    return []


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "runs.db")
