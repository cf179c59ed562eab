"""OpenLineage events of Dagster runs, and of the commits that their ops make.

Read in_ops.py first, which reports from within a run. sensors.py reports the ends that it missed,
and both send through reporter.py.
"""
