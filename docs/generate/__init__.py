"""The reference pages that come from the source. `make docs` writes them."""
