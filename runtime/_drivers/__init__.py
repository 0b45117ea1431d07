"""The four ways to run the kernel: simulate, replay, live and explore."""
