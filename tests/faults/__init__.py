"""Runs bucketline under seeded faults and checks its promises. docs/guarantees.md describes it."""
