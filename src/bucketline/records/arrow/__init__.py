"""Arrow columns: their types, and their exact forms as text and as JSON."""
