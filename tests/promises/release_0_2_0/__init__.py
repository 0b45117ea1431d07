"""Programs that use only public names, and in `frozen/`, what release 0.2.0 made of them that 0.1.0 could not.

Neither ever changes. If a test of them fails, mend the library. To freeze more, add a program and an archive, and run
`record.py` with the release installed.
"""

from pathlib import Path

from support.archives import Archives

archives = Archives(Path(__file__).parent / "frozen")
