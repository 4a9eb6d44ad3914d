"""Solace PubSub+, read through SEMP."""
