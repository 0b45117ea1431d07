"""Agents, patterns' common shape, and what they spend."""
