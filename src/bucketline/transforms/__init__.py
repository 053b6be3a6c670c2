"""Selecting, renaming and typing the fields of records, and proposing how."""
