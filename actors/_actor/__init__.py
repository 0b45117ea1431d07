"""Actors: addresses, mailboxes, timers and supervision."""
