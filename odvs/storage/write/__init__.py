"""Writing data files and manifests, and committing snapshots and refs."""
