"""The driver that runs for real, and resumes."""
