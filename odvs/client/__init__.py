"""The Python client of the REST API. Read registry.py first.

It imports nothing of the store, so that importing it stays fast.
"""

from odvs.client.registry import RegistryClient
from odvs.client.results import RegisteredDataset

__all__ = ["RegisteredDataset", "RegistryClient"]
