"""Remotes: a folder or an S3 prefix through which stores share datasets."""
