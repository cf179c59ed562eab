"""Taking snapshots from one warehouse to another."""
