"""Gather what `explain` and `top` show."""
