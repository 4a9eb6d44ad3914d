"""The services of Amazon Web Services."""
