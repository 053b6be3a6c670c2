"""Reads JSON documents and NDJSON."""
