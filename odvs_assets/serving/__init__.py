"""The side of `odvs up`, and of the containers, that needs Dagster.

Read __main__.py first, which runs the code servers of `odvs up`. container.py runs a container's.
"""
