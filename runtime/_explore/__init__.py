"""The driver that tries other orders and faults."""

__all__: list[str] = []
