"""The names by which a user asks for a type."""

import re

TYPES = ["string", "integer", "number", "decimal", "boolean", "date", "datetime", "json"]
SIZED_DECIMAL = re.compile(r"decimal\((\d+),(\d+)\)")
