"""A number in the reply of any HTTP endpoint."""
