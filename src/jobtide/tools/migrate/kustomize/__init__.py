"""Keep Kustomize builds the same when the objects in them change their group."""
