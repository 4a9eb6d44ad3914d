"""ScaledJobs: the pure planner, the reconciler and the two backends."""
