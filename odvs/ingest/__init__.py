"""From a source to a commit in six steps: read, transform, dedup, validate, benchmark, commit."""
