"""Datasets on the Hugging Face Hub as sources. Start with fetch.py."""

from odvs import extras

extras.HUB.require()
