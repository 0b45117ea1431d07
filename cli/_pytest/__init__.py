"""What the plugin does for a test that uses it."""
