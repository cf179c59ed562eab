"""The IO manager, which stores the frames that a team's own assets return as versioned datasets.

Read resource.py first. It hands each output to outputs.py, and each input to inputs.py.
"""
