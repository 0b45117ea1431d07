import pytest
from support.model_server import ModelServer

from frameworks import model
from frameworks.subjects import SUBJECTS


@pytest.fixture(params=SUBJECTS)
def subject(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def server():
    with ModelServer(default=model.on_server) as server:
        yield server
    assert [seen.refused for seen in server.requests if seen.refused] == []
