"""The store of plain local files."""
