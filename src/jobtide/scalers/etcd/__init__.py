"""The etcd trigger."""
