"""Inferring the type of a text column, only where no value changes."""
