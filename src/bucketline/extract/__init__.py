"""Downloading and parsing many files at once."""
