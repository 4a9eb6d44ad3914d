"""A folder of files, workers and two deploys, for `jobtide demo`."""
