"""Read what workers wrote, for `jobtide logs`."""
