"""Which commit last changed each row, and what became of one key."""
