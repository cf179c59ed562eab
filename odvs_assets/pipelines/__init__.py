"""The saved pipelines, as assets and as runs.

Read assets.py first. sensor.py starts the runs that are due, with the job in runs.py.
"""
