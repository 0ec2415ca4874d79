"""Failures that a user can mend."""


class UserError(Exception):
    """A command prints this message, which names the cause and the fix, without a traceback."""


class UnavailableError(UserError):
    """An outside service did not answer. Nothing has changed, and the same call may be tried again."""
