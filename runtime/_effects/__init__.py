"""Effects: the one way by which anything that is not deterministic reaches a run."""
