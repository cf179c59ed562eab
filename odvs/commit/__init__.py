"""The transaction through which every commit passes, with its gate."""
