"""Replication: copying snapshots from one warehouse to another, through a remote.

Read `bundle.py` first: it has the form in which a remote keeps a snapshot. `pack.py` uploads
snapshots, `unpack.py` rebuilds them in the receiving table, and `commit.py` makes them visible. The
commands that use all this are in `odvs.remotes`.
"""
