"""Ingest: the six steps from a source to a commit.

They are read, transform, dedup, validate, benchmark and commit. Read run.py first, which runs
them in order. Every step takes a `Job` (job.py) and passes on a `Batch` (batch.py). engine.py
chooses between the local steps in this folder and those in spark/.

A "delivery" is the rows that one ingest is given. It is the dataset's whole new state, an increment
to the head's rows, or the rows of one time window.
"""
