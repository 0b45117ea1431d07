"""A journal in one SQLite file, which one thread writes, with a lock for each run."""
