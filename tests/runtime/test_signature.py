"""An effect's body gets what a direct call would give it, and its arguments are recorded as `inspect` names them."""

import asyncio
import gc
import inspect
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.properties import seeded

from callboard.runtime import effect, live, simulate

PARAMETERS = ["", "a", "a, b", "a, /, b", "a, b=2", "a=1, b=2", "a, *rest", "a, *, b", "a, b=2, **more", "*rest"]


@seeded(300)
@given(
    st.sampled_from(PARAMETERS), st.lists(st.integers(0, 9), max_size=3), st.lists(st.sampled_from("abc"), max_size=2)
)
def test_any_call_reaches_the_body_as_it_was_made(parameters, args, keywords):
    names, kwargs = {}, {name: name for name in keywords}
    exec(f"async def body({parameters}): return dict(locals())", names)
    body = names["body"]

    async def main():
        return await effect(body)(*args, **kwargs)

    try:
        expected = asyncio.run(body(*args, **kwargs))
    except TypeError:
        with pytest.raises(TypeError):
            simulate(main)
        return
    run = asyncio.run(live(main))
    assert run.result == expected
    recorded = run.transcript.filter("effect")[0].data["arguments"]
    assert list(recorded.items()) == list(inspect.signature(body).bind(*args, **kwargs).arguments.items())


@pytest.mark.anyio
async def test_a_method_serves_each_object_and_keeps_none_alive():
    class Till:
        def __init__(self, cents):
            self.cents = cents

        @effect
        async def add(self, more: int) -> int:
            return self.cents + more

    tills = [Till(1), Till(10)]
    first = weakref.ref(tills[0])

    async def main():
        return [await till.add(2) for till in tills] + [await tills[1].add(more=3)]

    assert (await live(main)).result == [3, 12, 13]
    tills.clear()
    await asyncio.sleep(0)
    gc.collect()
    assert first() is None
