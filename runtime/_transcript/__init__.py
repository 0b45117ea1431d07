"""A run's events, as they are collected, stored and compared."""
