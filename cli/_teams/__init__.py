"""Loading and running a team, and reading what a run leaves. Nothing here prints."""
