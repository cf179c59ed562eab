"""The two engines that work on rows: `local`, in this process, and `spark`, on executors.

Read local/ first, because Spark's tasks run its code.
"""
