"""Reading sources that bring their own types: Parquet, Arrow, ORC and frames.

Start with read.py, whose `stage` takes the Arrow batches of any such source.
"""
