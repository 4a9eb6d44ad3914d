"""Rewrite KEDA's manifests for the group jobtide.sh, changing as little text as possible."""
