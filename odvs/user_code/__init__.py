"""The user's own code within an ingest: a Python transform, and a pandera schema.

Both come as objects. Nothing here imports by name, so no stored or requested text can run code.
Read api.py first. transform.py runs the function, and passthrough.py finds what it left alone.
"""
