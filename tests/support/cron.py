"""Cron triggers for manifests."""


def once(start, end, jobs, *, name=None, **metadata):
    """A trigger with `oncePerWindow`, in UTC."""
    usual = {"timezone": "UTC", "desiredReplicas": str(jobs), "oncePerWindow": "true"}
    trigger = {"type": "cron", "metadata": {"start": start, "end": end} | usual | metadata}
    return trigger | ({"name": name} if name else {})


def once_in_years(jobs):
    """Its window is open, and the next opens on a 29 February."""
    return once("0 0 29 2 *", "0 0 29 2 *", jobs)
