"""The errors that callers may catch."""

from collections.abc import Iterable
from difflib import get_close_matches


class PlannerError(Exception):
    """Base of every error that this package raises on purpose."""


class InputError(PlannerError):
    """A file, a name or an option is wrong. The message says where and why."""


class ServerError(PlannerError):
    """A scheduler or an API server could not be read."""


def quoted(value: object) -> str:
    """A user's value for a message: escaped, and short however long it was."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message that offers the nearest known name, if one is near."""
    # Fuzzy matching is slow, so in a large cluster only the names that start alike are tried.
    names = sorted(known, key=lambda name: (name[:12] != word[:12], name[:3] != word[:3]))[:2000]
    nearest = get_close_matches(word[:200], names, n=1)
    return f"; did you mean {quoted(nearest[0])}?" if nearest else ""
