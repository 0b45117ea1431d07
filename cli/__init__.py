"""The `callboard` command, the viewer, batches and the pytest plugin."""
