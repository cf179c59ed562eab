"""The ingest steps on Spark.

Each runs the local engine's code on each task's share of the rows. Read batch.py first, and then
read.py, transform.py, dedup.py, compare.py, validate.py and write.py in that order.
"""
