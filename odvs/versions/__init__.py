"""Working with a dataset's history: naming, reading, comparing and merging its commits.

Start with `revisions`, which turns `DATASET@NAME` into a snapshot, and `read`, which gives its
rows. `log`, `refs`, `restore` and `export` hold the commands of those names, and `diff`, `merge`,
`changes`, `blame`, `patch` and `working_copy` are packages of their own. `stale_reads` keeps a
commit from undoing work that its author has not seen.
"""
