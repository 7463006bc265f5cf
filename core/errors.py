"""The exceptions that are meant for users."""


class PeakScopeError(Exception):
    """Something the user can mend. The message says what happened and what to do."""


class Stopped(Exception):
    """The user asked a running step to stop."""
