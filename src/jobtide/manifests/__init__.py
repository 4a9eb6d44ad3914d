"""Files to objects, with the line of each field."""
