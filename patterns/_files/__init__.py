"""Teams from YAML files."""

__all__: list[str] = []
