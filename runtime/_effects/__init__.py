"""The one door to the world, and the effects that go through it."""
