"""Deciding which files a partition's run loads, and recording what became of them."""
