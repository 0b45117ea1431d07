"""Parts for patterns: the board, the bus and schedulers."""

__all__: list[str] = []
