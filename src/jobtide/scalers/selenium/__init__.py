"""Selenium Grid."""
