"""Scale a workload: the planner decides, and the reconciler carries that out."""
