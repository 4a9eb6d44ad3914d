"""The real planner in a made-up world."""
