"""A table's metadata: snapshots, refs, schemas, partitioning and what ODVS adds to them."""
