"""Other frameworks' agents, run on the kernel."""
