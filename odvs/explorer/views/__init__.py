"""The explorer's pages, and their tabs and forms.

A page's module has a function `page`, which ../app.py lists. Read dataset.py first: it lists the
tabs of a dataset.
"""
