"""Inferring the type of a text column, only where no value changes.

Start with infer.py, or with json_types.py for JSON values. Throughout, a column is a sequence of
`pieces`, its `marks` are the words that mean a missing value, such as NA, and to respell is to
rewrite a locale's numbers or dates in the plain form that parsing.py reads.
"""
