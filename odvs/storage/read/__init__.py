"""Reading a snapshot's rows in their order.

Read snapshot_reader.py first. scan.py decodes the data files, row_order.py stores the order, and
skipping.py and lookup.py avoid reading what cannot match.

A row's "position" is its number in its file, its "address" is its number among all rows of the
snapshot's data files, deleted or not, and its "place" is its number in the version's order.
"""
