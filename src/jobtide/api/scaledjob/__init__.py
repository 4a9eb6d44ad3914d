"""The ScaledJob kind."""
