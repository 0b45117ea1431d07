"""Many runs, on many workers."""

__all__: list[str] = []
