"""The record of what has been loaded."""
