"""What `odvs up` does: it starts the servers as processes, watches them and stops them."""
