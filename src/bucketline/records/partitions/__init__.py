"""Splitting records into Hive folders."""
