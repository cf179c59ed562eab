"""Dataset cards, and publishing versions as Hugging Face repositories.

Read repository.py first: it builds a folder from the card (card.py) and the rows, and sends it with
upload.py.
"""
