"""Python runs this in each process that a test starts, since conftest.py puts it on the path.

Most of those import Dagster and then do little, so the collector's scans of what they have
imported would take a third of their time.
"""

import atexit
import gc

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
