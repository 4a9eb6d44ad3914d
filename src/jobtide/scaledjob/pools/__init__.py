"""JobPools: one maximum that several ScaledJobs share."""
