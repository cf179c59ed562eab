"""A process is killed at each step of a command. Nothing is lost, and nothing is left for good."""

import os
import re
import shutil
import signal
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

import odvs
from odvs_tests.faults.commands import MERGE, SIDE, UPDATE, V1, V2, contents, holding, succeed
from odvs_tests.faults.saved import Saved, is_database, stored
from odvs_tests.faults.steps import at_each_step
from odvs_tests.services import on
from odvs_tests.storage.histories import DAY, later


@dataclass(frozen=True)
class Case:
    set_up: list[str]
    command: str
    before: dict[str, str]
    after: dict[str, str]


# Also in the registry and as the catalog is made, and with the whole recovery after each kill.
EVERY_STEP = bool(os.environ.get("ODVS_TEST_EVERY_STEP"))
COMMITS = ("before commit", "after commit")
ONE, TWO = holding("v1", "v1"), holding("v2", "v1", "v2")
CASES = {
    "first commit": Case([] if EVERY_STEP else ["table list", "registry rebuild"], V1, {}, ONE),
    "commit": Case([V1], V2, ONE, TWO),
    "statement": Case([V1], UPDATE, ONE, TWO),
    "merge": Case(
        [V1, SIDE, V2],
        MERGE,
        holding("v2", "v1", "v2", "side"),
        holding("merged", "v1", "v2", "side", "merged"),
    ),
    "compact": Case([V1, V2], "compact t", TWO, TWO),
    "gc": Case([V1, SIDE, "branch t side --delete --force"], "gc t --now", ONE, ONE),
    "push": Case([V1, "remote add origin {remote}", "push t", V2], "push t", ONE, TWO),
}


def steps_of(command):
    steps = []
    at_each_step(lambda step, *_: steps.append(step))
    succeed(command)
    return steps


def die_at(number, command):
    """Returns the steps if there are too few."""
    steps = []

    def act(step, *written):
        steps.append(step)
        if len(steps) > number:
            for handle in written:
                os.ftruncate(handle, os.fstat(handle).st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)

    at_each_step(act)
    succeed(command)
    return steps


def at_remote(remote):
    """What a new clone holds."""
    clone = odvs.open("clone", s3_bucket="", catalog_uri="", registry_uri="")
    clone.remote_add("origin", remote)
    clone.pull("t")
    found = contents(clone)
    shutil.rmtree("clone")
    return found


def kinds(names):
    """How many files there are of each kind, whatever their random names."""
    files = (name for name in names if not is_database(name))
    return Counter(re.sub("[0-9a-f-]{8,}|(?<=objects/)..", "*", name) for name in files)


def only_unseen_files_came(old, new):
    """Then every byte that a reader is led to is as it was."""
    came = new.keys() - old.keys()
    visible = [name for name in came if is_database(name) or re.search("/index/[0-9]", name)]
    return old.items() <= new.items() and not visible


def plan(steps):
    """The numbers of the steps to die at, and of those after which to recover."""
    if EVERY_STEP:
        return range(len(steps)), range(len(steps))
    points, commits, pending = [], [], False
    for number, step in enumerate(steps):
        # A catalog commit follows its metadata file. A local file is struck when half written.
        pending = pending or step.name.endswith(".metadata.json")
        if step.kind not in (*COMMITS, "open") or (pending and step.kind in COMMITS):
            points.append(number)
            commits += [number] if step.kind in COMMITS else []
        pending = pending and step.kind != "after commit"
    assert [steps[number].kind for number in commits[:2]] == list(COMMITS)
    # The last removal leaves gc unfinished, and the last link a push.
    last = {steps[number].kind: number for number in points}
    return points, {*commits[-2:], *(last[k] for k in ("link", "remove", "DELETE") if k in last)}


@on("folder", "stack")
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_command_may_be_killed_at_any_step(store, fork, case):
    settings, pushes = store.settings, case.command == "push t"
    remote = f"s3://{settings.s3_bucket}/remote" if settings.s3_bucket else "remote"
    succeed(*(line.format(remote=remote) for line in case.set_up))

    def look(store):
        return at_remote(remote) if pushes else contents(store)

    def outcome(store):
        """What is stored after a day, and a run of gc."""
        with later(2 * DAY):
            assert store.gc().warnings == []
            if pushes:
                assert store.push("t").files == 0
                assert contents(store) == case.after
        assert look(store) == case.after
        log = [(entry.action, entry.rows) for entry in store.log("t")]
        return log, kinds(stored(settings)), store._backend.catalog.properties()

    saved, old = Saved(settings), stored(settings)
    steps = fork((steps_of, case.command))[0].returned
    changed = {Path(name).name for name in old.keys() ^ stored(settings) if not is_database(name)}
    assert len(changed) >= 6
    assert changed <= {step.name for step in steps}, "a write or a delete went unseen"
    undisturbed, (points, recoveries), seen = outcome(store), plan(steps), []
    assert len(points) >= len(changed) + len(COMMITS)

    saved.restore()
    for number in points:
        (ended,) = fork((die_at, number, case.command))
        assert ended.status == -signal.SIGKILL, (steps, ended.returned)
        unseen = number not in recoveries and only_unseen_files_came(old, stored(settings))
        if not unseen:
            seen.append(look(store := odvs.open()))
            assert seen[-1] in (case.before, case.after), steps[number]
        if number in recoveries:
            succeed(case.command)
            assert outcome(store) == undisturbed, steps[number]
        # Leftovers pile up for the next recovery, unless they would spare the command a step.
        if not unseen or pushes or not case.before:
            saved.restore()
    assert seen[-1] == case.after
