"""Runs bucketline under seeded faults and checks its promises. docs/concepts/fault-harness.md describes it."""
