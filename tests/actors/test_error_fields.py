import asyncio
import pickle

import pytest

from callboard.actors import Model
from callboard.runtime import effect, live
from callboard.runtime._core import advice


def test_an_errors_fields_reach_a_worker_and_leave_its_type_alone():
    with pytest.raises(ValueError) as caught:
        Model("openai:any", base_url="here")
    error = pickle.loads(pickle.dumps(caught.value))
    assert type(error) is ValueError and advice.field(error, "arguments") == ["base_url"]


def test_an_errors_fields_are_not_recorded():
    @effect
    def connect() -> None:
        Model("openai:any", base_url="here")

    run = asyncio.run(live(connect, check=False))
    (result,) = run.transcript.filter("result")
    assert (result.data["error"]["type"], result.data["error"]["attributes"]) == ("ValueError", {})
