"""The registry's database: what people edit about datasets, saved pipelines, and indexes.

The indexes can be rebuilt from the Iceberg catalog. Read tables.py first, then datasets.py, through
which commits keep the entries up to date. The methods that users call are in odvs/catalog/ and
odvs/pipelines/.
"""
