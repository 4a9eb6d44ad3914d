"""How a request to a backend fails."""


class BackendError(Exception):
    """The request failed, and may or may not have taken effect. The message is fit to show."""


class Refused(BackendError):
    """The backend said no, so nothing changed."""
