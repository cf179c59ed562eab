"""Lock files, which pin the snapshot of each dataset that a project reads.

Read `lock_file.py` first. `pin.py` adds, removes and resolves pins, and `sync.py` fetches the
pinned snapshots.
"""
