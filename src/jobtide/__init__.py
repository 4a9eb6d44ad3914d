"""Turn a queue's backlog into Jobs, or into the replicas of a workload."""

__version__ = "0.2.0"
