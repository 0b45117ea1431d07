"""What a policy can reply, and the one tolerant reader of replies."""
