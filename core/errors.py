"""The exceptions that are meant for users."""


class PeakScopeError(Exception):
    """Something the user can mend. The message says what happened and what to do."""


class Stopped(Exception):
    """The user asked a running step to stop."""


def explain(error: BaseException) -> str:
    """One line for the user, whatever went wrong."""
    if isinstance(error, PeakScopeError):
        return str(error)
    if isinstance(error, Stopped | KeyboardInterrupt):
        return "Stopped. Nothing was saved."
    text = " ".join(str(error).split())
    if isinstance(error, MemoryError) or "out of memory" in text or "can't allocate" in text:
        return "There is not enough memory. Close other programs, or use fewer cells or peaks."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"PeakScope met an error that it did not expect ({type(error).__name__}: {text})."
