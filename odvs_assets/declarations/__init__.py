"""Declarations: what a YAML file or Python says about one dataset.

Read model.py first, for the fields. load.py reads the files, and graph.py links each dataset to its
inputs.
"""
