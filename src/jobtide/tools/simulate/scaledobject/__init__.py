"""Simulate a ScaledObject in each group, with and without the busy label."""
