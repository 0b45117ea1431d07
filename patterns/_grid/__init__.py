"""The cellular automaton: a map, an actor for each free cell, and rules."""
