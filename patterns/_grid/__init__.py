"""The cellular automaton."""

__all__: list[str] = []
