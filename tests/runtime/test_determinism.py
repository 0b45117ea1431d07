import json
import os
import subprocess
import sys

from support import traps

from callboard.runtime import record, simulate

# It must hold on every Python version, which `make test-versions` checks.
DIGEST = "0547c86bd430a2c1f14a24456ebda5b336d9773d8094447fe13b948a4adc88dc"


def test_twenty_fresh_processes_give_one_digest_where_the_stock_loop_gives_many_orders():
    def run(seed):
        environment = {**os.environ, "PYTHONHASHSEED": str(seed)}
        return json.loads(subprocess.check_output([sys.executable, traps.__file__, str(seed)], env=environment))

    results = [run(seed) for seed in range(20)]
    assert {result["kernel"] for result in results} == {DIGEST}
    for trap in ("anyio_group", "asyncio_group", "waited_set"):
        assert len({result["stock"][trap] for result in results}) > 1


def test_the_digest_does_not_depend_on_the_python_version():
    assert simulate(traps.main, record).transcript.digest == DIGEST
