"""An in-memory store and a fixed-width format for bucketline."""
