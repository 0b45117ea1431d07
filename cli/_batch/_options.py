"""The options with which a subcommand spreads its runs."""

import click

from .._options import Command

_WORKERS = click.option("--workers", type=click.IntRange(min=1), metavar="N", help="Use so many processes.")
_CLUSTER = click.option("--cluster", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")


def worker_options(command: Command) -> Command:
    """The command gets `workers` and `cluster`, for `open_workers`."""
    return _WORKERS(_CLUSTER(command))
