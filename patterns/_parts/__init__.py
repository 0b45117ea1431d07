"""What patterns are built from. Nothing is imported here, so that each part loads only when it is needed."""
