"""The strict CSV parser."""
