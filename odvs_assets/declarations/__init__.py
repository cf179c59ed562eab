"""Declarations: what a YAML file or Python says about one dataset."""
