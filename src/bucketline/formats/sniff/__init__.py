"""Telling from a file's bytes what it is, and where its table lies."""
