"""Reading a snapshot's rows in their order."""
