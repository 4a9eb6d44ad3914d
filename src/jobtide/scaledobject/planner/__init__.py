"""How many replicas a workload should have, and which pods should go. All of it is pure."""
