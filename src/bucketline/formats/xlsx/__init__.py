"""Reads XLSX."""
