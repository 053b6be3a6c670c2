"""Records in batches: their paths, types, schemas and partitions."""
