"""The mistakes that a user can make, as opposed to faults in bidcast."""


class BidcastError(Exception):
    """A mistake in a spec, log, bundle or option. Its message is written for the user."""


class RequestError(BidcastError, ValueError):
    """A request that cannot be answered. The message never repeats one of its values."""

    def __init__(self, message: str, *path: str | int, status: int = 422) -> None:
        super().__init__(f"{'.'.join(map(str, path))}: {message}" if path else message)
        self.message = message
        self.path = path
        self.status = status

    @property
    def detail(self) -> str | list[dict[str, object]]:
        """The error in the shape of FastAPI's `detail`."""
        if self.status != 422:
            return self.message
        return [{"type": "value_error", "loc": ["body", *self.path], "msg": self.message}]
