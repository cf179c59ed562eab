"""Dataset cards, and versions as Hugging Face repositories."""
