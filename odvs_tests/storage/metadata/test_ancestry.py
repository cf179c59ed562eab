"""What gc keeps of a graph of commits, against the definitions worked out by brute force."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import odvs
from odvs.storage.metadata.ancestry import (
    CommitLinks,
    commits_to_keep,
    links_skipping,
    read_inherited,
)


@st.composite
def graphs(draw):
    graph = {1: CommitLinks()}
    for commit in range(2, draw(st.integers(3, 14))):
        parent, *merged = draw(st.lists(st.integers(1, commit - 1), min_size=1, max_size=2))
        graph[commit] = CommitLinks(parent, tuple(set(merged) - {parent}))
    return graph, draw(st.sets(st.sampled_from(list(graph)), min_size=1, max_size=4))


def reached(graph, commit):
    return {commit}.union(*(reached(graph, parent) for parent in graph[commit].parents))


def first_parents(graph, commit):
    return [] if commit is None else [commit, *first_parents(graph, graph[commit].parent)]


def bases(graph, one, other):
    common = reached(graph, one) & reached(graph, other)
    return {c for c in common if not any(c in reached(graph, d) for d in common - {c})}


@settings(max_examples=300)
@given(graphs())
def test_what_is_left_has_the_same_logs_ancestors_and_merge_bases(drawn):
    graph, wanted = drawn
    kept = commits_to_keep(graph, wanted, ())
    left = {commit: links_skipping(graph, commit, graph.keys() - kept) for commit in kept}
    assert wanted <= kept
    for commit in kept:
        assert reached(left, commit) == reached(graph, commit) & kept
        assert first_parents(left, commit) == [c for c in first_parents(graph, commit) if c in kept]
    for pair in combinations(kept, 2):
        assert bases(left, *pair) == bases(graph, *pair)


def test_the_fork_of_a_branch_that_is_merged_and_deleted_is_not_kept():
    graph = {1: CommitLinks(), 2: CommitLinks(1), 3: CommitLinks(1), 4: CommitLinks(2, (3,))}
    assert commits_to_keep(graph, {4}, ()) == {4}
    assert commits_to_keep(graph, {3, 4}, ()) == {3, 4}
    assert commits_to_keep(graph, {2, 3}, ()) == {1, 2, 3}


def test_a_damaged_inherited_property_is_named():
    with pytest.raises(odvs.StorageError, match="main@1 is damaged"):
        read_inherited({"odvs.inherited.main@1": "x"})
