"""The routes under /api/v1, one module for each section of the /docs page.

Read datasets.py first. Each route calls the library and holds no logic of its own. The docstrings
of routes and models are shown to users on /docs.
"""
