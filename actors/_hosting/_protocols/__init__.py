"""The four protocols in which models are called."""
