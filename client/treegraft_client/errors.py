"""The client's errors."""

from treegraft_client.answers import Job


class TreegraftError(Exception):
    """The base class of all the errors here."""


class ServiceError(TreegraftError):
    """The service refused a request, or failed. `detail` is its message, and `status` the HTTP status."""

    def __init__(self, detail: str, status: int) -> None:
        super().__init__(detail, status)
        self.detail = detail
        self.status = status

    def __str__(self) -> str:
        return self.detail


class Unreachable(TreegraftError):
    """No answer came, or the answer was not from Treegraft."""


class NoLocalService(TreegraftError):
    """`local` found no service installed, or the service did not start."""


class JobError(TreegraftError):
    """A job failed, was cancelled, or outlasted the wait. `job` is its last known state."""

    def __init__(self, message: str, job: Job) -> None:
        super().__init__(message, job)
        self.job = job

    def __str__(self) -> str:
        return str(self.args[0])


class BadArgument(TreegraftError, ValueError):
    """An argument is not valid, so nothing was sent."""


class UnsupportedModel(BadArgument):
    """The model cannot be converted to a model document. The message names the step or the type."""
