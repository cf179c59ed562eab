"""Spark: starting it, spreading Arrow blocks over its executors, and its SQL.

Read session.py first, which starts Spark, and then cluster.py, which runs ODVS's code on it.
"""
