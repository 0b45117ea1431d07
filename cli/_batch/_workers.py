"""Where work goes: a pool of processes, a Dask cluster or the caller's executor, behind one checked `Executor`."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from multiprocessing.connection import Connection
from typing import Any

from .._errors import BadInput
from .._teams._source import TeamSource
from ._code import dask_worker, library, run_checked, team_code

DROPPED = "The cluster dropped its work, or its scheduler is gone. Mend that, and run the same command again."
_SHARE_LOST = "A worker died, and its share of the caps cannot be spent twice. Run the command again."
_NO_OP = pickle.dumps((int, (), {}))
_TRIES = 3
_RECOUNT_SECONDS = 5.0


class Workers(Executor):
    """Every call checks the worker's code first. This class wraps an executor that is the caller's."""

    spends = False  # whether the calls hold shares of a budget

    def __init__(self, source: TeamSource, executor: Executor, size: int) -> None:
        self._executor, self._size = executor, size
        self.local = isinstance(executor, (ProcessPoolExecutor, ThreadPoolExecutor))
        self._identity = library(), team_code(source), pickle.dumps(source)
        self._relays = ThreadPoolExecutor(2 * size, "callboard-relay")
        self._closed = False

    @property
    def size(self) -> int:
        """How many calls run at once."""
        return self._size

    def check(self) -> None:
        """Fails now if the workers are unfit."""
        self._retrying(_NO_OP)

    def attempt(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        """One try, which is lost if its worker dies."""
        return self._send(pickle.dumps((function, args, {})))

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Tries again if its worker dies, unless the calls hold shares of a budget."""
        if self.spends:
            function, args = _once, (os.urandom(8).hex(), function, *args)
        return self._relays.submit(self._retrying, pickle.dumps((function, args, kwargs)))

    def _send(self, call: bytes) -> Future[Any]:
        try:
            return self._executor.submit(run_checked, *self._identity, call)
        except BrokenExecutor:
            raise BadInput("A worker died, and the executor takes no more work. Go on with a new one.") from None

    def _retrying(self, call: bytes) -> Any:
        for _ in range(_TRIES):
            if self._closed:
                break
            try:
                return self._send(call).result()
            except CancelledError:
                raise BadInput(DROPPED) from None
            except Exception as error:
                if not is_death(error):
                    raise
                if self.spends:
                    raise BadInput(_SHARE_LOST) from None
        raise BadInput(f"Workers died {_TRIES} times on the same work. Run it without workers to see why.")

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed = True
        self._relays.shutdown(wait, cancel_futures=True)


def claim(lane: str, serial: int) -> bool:
    """False if the task was begun before. Dask gives a dead worker's task to another, to spend its share again."""
    if dask_worker() is None:
        return True
    client, key = sys.modules["distributed"].get_client(), ["callboard", lane]
    if client.get_metadata(key, default=0) >= serial:
        return False
    client.set_metadata(key, serial)
    return True


def _once(key: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not claim(key, 1):
        raise BadInput(_SHARE_LOST)
    return function(*args, **kwargs)


def is_death(error: BaseException) -> bool:
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"


class _Pool(Workers):
    """Processes on this machine. One death breaks a whole pool, so it is built again."""

    def __init__(self, source: TeamSource, size: int) -> None:
        self._lock = threading.Lock()
        # Nothing is sent down this pipe. It closes when this process ends, however that comes about.
        self._parent_alive, self._keep_alive = multiprocessing.Pipe(duplex=False)
        super().__init__(source, self._new(size), size)

    def _new(self, size: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _start_worker, (self._parent_alive,))

    def check(self) -> None:
        """Starts every process, and tells a pool that cannot start from one whose work kills it."""
        try:
            for future in [self._executor.submit(run_checked, *self._identity, _NO_OP) for _ in range(self._size)]:
                future.result()
        except BrokenExecutor:
            raise BadInput(
                'The workers died as they started. In a script, start them under `if __name__ == "__main__":`.'
            ) from None

    def _send(self, call: bytes) -> Future[Any]:
        with self._lock:
            with suppress(BrokenExecutor):
                return self._executor.submit(run_checked, *self._identity, call)
            self._executor.shutdown()
            if self._closed:
                raise BrokenExecutor
            self._executor = self._new(self._size)
            self.check()
            return super()._send(call)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed = True
        if not wait:
            self._keep_alive.close()
        super().shutdown()
        self._executor.shutdown()
        self._keep_alive.close()
        self._parent_alive.close()


def _start_worker(parent_alive: Connection) -> None:
    """A worker leaves Ctrl-C and standard output to its parent, and ends with it, even if that is killed."""

    def follow() -> None:
        with suppress(EOFError, OSError):
            parent_alive.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stdout = sys.stderr
    threading.Thread(target=follow, daemon=True).start()


class _Dask(Workers):
    def __init__(self, source: TeamSource, client: Any, executor: Executor) -> None:
        self._client, self._counted = client, time.monotonic()
        super().__init__(source, executor, max(1, sum(client.nthreads().values())))

    @property
    def size(self) -> int:
        """Workers may join and leave."""
        if time.monotonic() > self._counted + _RECOUNT_SECONDS:
            self._size, self._counted = max(1, sum(self._client.nthreads().values())), time.monotonic()
        return self._size

    def check(self) -> None:
        """Checks all workers before any has work. The first question needs no Callboard there."""
        from importlib.metadata import version

        ours, problems = library()[0], []
        names = {key: it["name"] for key, it in self._client.scheduler_info(n_workers=-1)["workers"].items()}
        for address, theirs in sorted(self._client.run(version, "callboard", on_error="return").items()):
            if theirs != ours:
                has = f"Callboard {theirs}, not {ours}" if isinstance(theirs, str) else "no Callboard"
                problems.append(f"The worker {names.get(address, address)} has {has}. Install the same on all.")
        if not problems:
            answers = self._client.run(_refusal, self._identity, on_error="return")
            problems = [str(answer) for _, answer in sorted(answers.items()) if isinstance(answer, str)]
        if problems:
            raise BadInput("\n".join(problems))


def _refusal(check: tuple[Any, Any, Any], dask_worker: Any) -> str | None:
    """Like `run_checked`, it is sent by name, which every release keeps."""
    try:
        run_checked(*check, _NO_OP, name=str(dask_worker.name))
    except BadInput as error:
        return str(error)
    return None


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from dask import config
        from distributed import Client
    except ImportError:
        raise BadInput('--cluster needs Dask. In Callboard\'s folder, run: pip install ".[dask]"') from None
    # Given no address, Dask would start a cluster of its own.
    if not address.rpartition(":")[2].isdigit():
        raise BadInput(f"{address!r} is not a scheduler's address. Write it as in tcp://127.0.0.1:8786.")
    try:
        client = Client(address, set_as_default=False, direct_to_workers=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise BadInput(f"Cannot reach a Dask scheduler at {address}: {error}. Check that it is running.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=config.get("distributed.comm.timeouts.connect"))
        except TimeoutError:
            raise BadInput(f"The scheduler has no workers. Start some with: dask worker {address}") from None
        yield client


@contextmanager
def open_workers(
    source: TeamSource, workers: int | None, cluster: str | None, executor: Executor | None = None, spends: bool = False
) -> Iterator[Workers | None]:
    """None stands for this process. With an `executor`, `workers` says how many calls it runs at once."""
    if cluster is not None and (workers is not None or executor is not None):
        raise BadInput("A cluster has workers of its own. Give --workers or --cluster, not both.")
    if (workers, cluster, executor) == (None, None, None):
        yield None
        return
    with nullcontext() if cluster is None else _connected(cluster) as client:
        found = _workers(source, workers, executor if client is None else client.get_executor(pure=False))
        found.spends, finished = spends, False
        try:
            found.check()
            yield found
            finished = True
        finally:
            found.shutdown(wait=finished)


def _workers(source: TeamSource, count: int | None, executor: Executor | None) -> Workers:
    if executor is None:
        return _Pool(source, count or 1)
    if type(executor).__module__.startswith("distributed."):
        return _Dask(source, vars(executor)["_client"], executor)  # an executor has no public way to its client
    return Workers(source, executor, count or getattr(executor, "_max_workers", None) or os.cpu_count() or 1)
