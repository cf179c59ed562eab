"""Reporting commits and runs to an OpenLineage back end, such as Marquez.

Read runs.py first: its `Run` reports one commit. events.py builds the events, and emitter.py sends
them. The modules that import openlineage-python are loaded only when there is a back end.
"""
