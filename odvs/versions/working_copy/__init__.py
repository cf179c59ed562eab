"""Working copies: files that are checked out, edited and committed.

Start with `state`, which tracks the files, and then `checkout`, `status` and `commit`. `read`,
`cells` and `blanks` read an edited file back in the dataset's types.
"""
