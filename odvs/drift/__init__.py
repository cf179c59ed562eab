"""How a column's values have drifted between two tables, for `diff --stats` and for contracts.

Start with `measure`, which defines the distance. `tally` counts the values, and `results` holds
what is found.
"""
