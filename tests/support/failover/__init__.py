"""Real workers, the faults that befall them, and evidence that does not come from the library."""
