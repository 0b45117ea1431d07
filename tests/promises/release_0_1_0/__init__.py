"""Programs that use only public names, and in `frozen/`, what release 0.1.0 made of them.

Neither ever changes. If a test of them fails, mend the library. To freeze more, add a program and an archive, and run
`record.py` with the release installed.
"""
