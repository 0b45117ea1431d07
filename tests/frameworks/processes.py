"""New processes for a test. Importing a framework takes seconds, so most are forks."""

import json
import multiprocessing
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from callboard.runtime import replay

from .shop import NOWHERE, TASK, whole_desk
from .subjects import load

PATIENCE = 120


@contextmanager
def forked(work):
    """Runs `work` in a child, and gives the process and a function that waits for the result, or None if it died."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=lambda: theirs.send(work()))
    child.start()
    theirs.close()

    def result():
        assert ours.poll(PATIENCE), "The child is stuck."
        try:
            return ours.recv()
        except EOFError:
            child.join()
            return None

    try:
        yield child, result
    finally:
        child.kill()
        child.join()
        ours.close()


def in_a_fork(work):
    with forked(work) as (child, result):
        value = result()
        assert value is not None, f"The child ended with {child.exitcode}."
        return value


def replay_in_fresh_processes(subject, recordings):
    """For each (path, stream, inside), the digest from a process that has made no request, and has other hashes."""
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    done = subprocess.run(
        [sys.executable, "-m", __name__, subject, json.dumps(recordings)],
        env={**os.environ, "PYTHONHASHSEED": seed, "PYTHONPATH": str(Path(__file__).parent.parent)},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def _digest(subject, path, stream, inside):
    return replay(path, whole_desk(subject, NOWHERE, "sk-another-key", stream, inside=inside), TASK).transcript.digest


if __name__ == "__main__":
    load(sys.argv[1])
    print(*[in_a_fork(partial(_digest, sys.argv[1], *recording)) for recording in json.loads(sys.argv[2])])
