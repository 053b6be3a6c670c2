"""Values from a file as messages show them."""

import json

_SHOWN_CHARACTERS = 60


def shown(value: str) -> str:
    """A value as a message quotes it: short, and with nothing that a terminal would act on."""
    start = value[:_SHOWN_CHARACTERS]
    return json.dumps(start, ensure_ascii=not start.isprintable()) + ("..." if start != value else "")
