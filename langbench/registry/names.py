"""What to say about a name that is not known."""

import difflib
from collections.abc import Iterable

LISTED = 30


def shorten(text: str, width: int = 80) -> str:
    """Users' text, cut to fit a message."""
    return text if len(text) <= width else f"{text[: width - 3]}..."


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known names, or else lists them."""
    spelt = {option.casefold(): option for option in known}
    if close := difflib.get_close_matches(name.casefold()[:200], spelt, n=3):
        return f"Did you mean {' or '.join(spelt[option] for option in close)}?"
    options = [shorten(option) for option in spelt.values()]
    if not options:
        return "There are none."
    return f"Choose from {', '.join(options[:LISTED])}{', ...' if len(options) > LISTED else '.'}"
