"""Giving the text columns of a delivery their types."""
