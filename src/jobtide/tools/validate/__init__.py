"""Check manifests before they are applied, and name every problem at once."""
