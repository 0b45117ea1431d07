"""Values: what can be recorded, its copy, and its encoding."""
