"""The kinds as frozen, checked values, and their CRDs."""
