"""Working copies: files that are checked out, edited and committed."""
