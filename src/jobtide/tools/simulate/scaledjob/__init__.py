"""Simulate a ScaledJob under each strategy."""
