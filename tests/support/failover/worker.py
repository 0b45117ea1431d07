"""A worker in a process of its own."""

import asyncio
import json
import logging
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from support.failover.audit import signed
from support.failover.ledger import Ledger
from support.failover.programs import PROGRAMS

from callboard.runtime import Journal, serve

TESTS = Path(__file__).parents[2]


async def until(condition, seconds=60):
    """Gives its first true value. The limit only keeps a failure from hanging."""
    async with asyncio.timeout(seconds):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


class Worker:
    """A context manager, which kills it at the end. The options are those of `serve`."""

    def __init__(self, address, ledger, **options):
        self.ledger = ledger
        paths = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
        self.process = subprocess.Popen(
            [sys.executable, "-m", __name__, json.dumps([address, str(ledger.folder), options])],
            stdin=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": paths},
            process_group=0,  # or a frozen one may bring SIGHUP on its whole group
        )
        self.pid = self.process.pid

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()

    async def ready(self):
        """Until it has taken SIGTERM on, or has died."""
        await until(lambda: (self.ledger.folder / f"ready-{self.pid}").exists() or self.process.poll() is not None)

    async def exit_code(self):
        await until(lambda: self.process.poll() is not None)
        return self.process.returncode

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()

    def terminate(self):
        self.process.terminate()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class ToLedger(logging.Handler):
    def __init__(self, ledger):
        super().__init__(logging.WARNING)
        self.ledger = ledger

    def emit(self, record):
        self.ledger.note("log", text=self.format(record))


async def main(address, folder, options):
    async def report():
        await until(lambda: signal.getsignal(signal.SIGTERM) != signal.SIG_DFL)
        Path(folder, f"ready-{os.getpid()}").touch()
        await until(serving.cancelling, None)
        await asyncio.sleep(0)  # in which `serve` hears of it
        ledger.note("signal")

    def end_with_parent():
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    logging.getLogger("callboard").addHandler(ToLedger(ledger := Ledger(folder)))
    serving, _ = asyncio.current_task(), asyncio.create_task(report())
    await serve(Journal(signed(address)), PROGRAMS, deps=ledger, **options)


if __name__ == "__main__":
    asyncio.run(main(*json.loads(sys.argv[1])))
