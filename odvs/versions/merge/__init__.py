"""Three-way merging, which reverts, patches and working copies use too.

A merge has three sides: the base, ours (the branch that is merged into) and theirs. Start with
`api`, and then `three_way`, which pairs the columns (`columns`) and rows (`alignment`) and chooses
each cell (`cells`). `driver` brings in the user's answers to conflicts, and `commit` stores the
result.
"""
