"""Where a source's files are, and fetching them: a disk, S3, the web, the Hub or PostgreSQL."""
