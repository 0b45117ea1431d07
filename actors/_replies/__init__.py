"""The one tolerant reader of replies."""
