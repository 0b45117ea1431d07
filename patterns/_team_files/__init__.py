"""Teams and scripts from YAML files."""
