"""The one exception that reaches users as a message."""


class GputimeError(Exception):
    """Bad input, or something missing on the machine. The message gives the cause and the fix."""

    def __init__(self, message: str, exit_code: int = 2) -> None:
        super().__init__(message)
        self.exit_code = exit_code
