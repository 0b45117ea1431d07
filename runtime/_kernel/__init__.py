"""The kernel: the loop, the clock, tasks and waits. It knows no effect and no driver."""
