"""The drivers that need no world: simulation and replay."""
