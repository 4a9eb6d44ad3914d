"""A folder of files, workers and a deploy, for `jobtide demo`."""
