"""The ScaledObject as a checked value."""
