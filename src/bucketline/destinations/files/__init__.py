"""Loads as objects in a bucket or folder."""
