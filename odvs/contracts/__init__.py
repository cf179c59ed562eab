"""Contracts, keys and constraints, and checking rows against them."""
