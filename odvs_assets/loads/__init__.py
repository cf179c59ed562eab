"""Deciding which files a partition's run loads, and recording what became of them.

Read plans.py first, which plans a run. receipts.py knows what each partition was loaded from,
ledger.py chooses among its files, and guards.py stops a commit that would lose rows.
"""
