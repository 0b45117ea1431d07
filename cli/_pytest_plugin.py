"""The pytest plugin. pytest loads it in every project, so the library is imported only by a test that uses it."""

from collections.abc import Callable, Generator
from typing import Any

import pytest

_WROTE = "callboard wrote"  # the name of a report's property, which also gets back from an xdist worker
_TEST = pytest.StashKey[Callable[..., Any]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("callboard").addoption
    add("--callboard-seed", type=int, metavar="N", help="the seed of every test marked callboard")
    add("--callboard-runs", type=int, metavar="N", help="the number of runs of every test that is explored")
    add("--callboard-schedule", metavar="TEXT", help="make only the run of this schedule; select one test with it")
    add("--callboard-update", action="store_true", help="rewrite golden files")
    add("--callboard-record", action="store_true", help="run effects for real, and rewrite recordings")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "callboard(runs, **options): run the test on Callboard's virtual clock; with runs, explore it. "
        "The options are those of simulate and explore.",
    )


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """pytest-asyncio is about to wrap the test in a function that runs it on another loop."""
    __tracebackhide__ = True
    if isinstance(item, pytest.Function) and item.get_closest_marker("callboard"):
        item.stash[_TEST] = item.obj
    return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    __tracebackhide__ = True
    marker = pyfuncitem.get_closest_marker("callboard")
    if marker is None:
        return (yield)
    from ._pytest._marker import on_the_kernel

    # Other async plugins see a plain function, and leave it alone.
    test = pyfuncitem.obj
    pyfuncitem.obj = on_the_kernel(pyfuncitem.stash.get(_TEST, test), marker, pyfuncitem)
    try:
        return (yield)
    finally:
        pyfuncitem.obj = test


@pytest.fixture
def golden(request: pytest.FixtureRequest) -> Callable[..., None]:
    """golden(value, name="") compares a run, a transcript, its turns() or a text with a stored file.

    The file is in golden/<test module>/. Give each of a test's values its own `name`.
    """
    from ._pytest._files import GoldenFixture

    return GoldenFixture(request.node, _WROTE)


@pytest.fixture
def recording(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """recording(main, *args) replays a stored run. With --callboard-record it runs live, and stores that.

    The file is in recordings/<test module>/. Give each of a test's runs its own `name=`. Other options are those of
    `live`.
    """
    from ._pytest._files import RecordingFixture

    return RecordingFixture(request.node, _WROTE)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (report for reports in terminalreporter.stats.values() for report in reports)
    files = {value for report in reports for name, value in getattr(report, "user_properties", ()) if name == _WROTE}
    if files:
        terminalreporter.section("Callboard wrote these files: read them, and commit them")
        for file in sorted(files):
            terminalreporter.line(file)
