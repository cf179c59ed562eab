"""Pipelines and declarations take the same cron expressions, and run at the same times."""

from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from dagster._utils.schedules import schedule_execution_time_iterator

from odvs.io.cron import Cron
from odvs.pipelines import DefinitionError, Schedule
from odvs.pipelines.definition import as_definition
from odvs_assets import Declaration
from odvs_assets.declarations.errors import DeclarationError
from odvs_assets.declarations.graph import DatasetNode
from odvs_assets.resource_keys import PLAIN_KEYS
from odvs_assets.schedules import dataset_schedule

PARIS = ZoneInfo("Europe/Paris")
START = datetime(2024, 2, 27, 0, 1, 30, tzinfo=UTC)


def of_pipeline(text, start, count, zone=PARIS):
    schedule = Schedule(cron=text, timezone=zone.key)
    return [start := schedule.next_due(start) for _ in range(count)]


def of_dagster(cron, start, count, zone=PARIS):
    times = schedule_execution_time_iterator(start.timestamp(), cron, zone.key)
    return [due.astimezone(UTC) for due in islice(times, count)]


def of_declaration(text, start, count, zone=PARIS):
    declaration = Declaration(name="a", source="in/", schedule=text)
    return of_dagster(
        dataset_schedule(DatasetNode(declaration), text, PLAIN_KEYS).cron_schedule,
        start,
        count,
        zone,
    )


@pytest.mark.parametrize(
    "text",
    [
        *("*/20 9-11 * * *", "5,35 0 1 */3 *", "10/25 6 * JAN,mar-may *", "*/90 6 * * *"),
        *("0 6 * * mon-fri", "0 9 * * 7", "0 9 * * 0-7", "0 9 * * fri-sun", "0 9 * * 1-7/2"),
        *("0 12 13 * 5", "0 6 1-31 * mon", "0 6 */2 * mon", "0 6 */2 * 0-6", "0 6 ? * 2"),
        *("0 6 L * *", "0 6 15,L * *", "0 6 25-L * *", "0 6 * * L5", "0 6 * * mon-wed#2"),
        *("0 22-2 * * *", "0 23-5/2 * * *", "0 6 * nov-feb fri-mon", "0 0 29 2 *"),
        *("@hourly", "@daily", "@MIDNIGHT", "@weekly", "@monthly", "@yearly", "@annually"),
    ],
)
def test_the_times_are_those_that_dagster_gives(text):
    expected, cron = of_dagster(text, START, 15), Cron(text)

    assert of_pipeline(text, START, 15) == of_declaration(text, START, 15) == expected
    earlier = [cron.at_or_before(due - timedelta(seconds=1), PARIS) for due in expected[1:]]
    assert (earlier, cron.at_or_before(expected[0], PARIS)) == (expected[:-1], expected[0])


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("0 5-5 * * *", "0 5 * * *"),
        ("0 6 * dec/2 *", "0 6 * 12 *"),
        ("0 6 * * 5/1", "0 6 * * 5,6,0"),
        ("0 6 30 2 mon", "0 6 * 2 mon"),
        ("0 6 15 * fri#1", ["0 6 15 * *", "0 6 * * fri#1"]),
    ],
)
def test_what_dagster_alone_would_misread_reaches_it_in_a_plain_form(text, meaning):
    expected = of_dagster(meaning, START, 15)

    assert of_pipeline(text, START, 15) == of_declaration(text, START, 15) == expected


@pytest.mark.parametrize("text", ["30 2 * * *", "30 1 * * *", "0,30 1-3 * * *", "*/30 * * * *"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        *((PARIS, day) for day in ((3, 30), (10, 26))),
        *((ZoneInfo("America/New_York"), day) for day in ((3, 9), (11, 2))),
    ],
)
def test_summer_time_is_as_in_dagster(text, zone, day):
    start = datetime(2024, *day, 23, 1, tzinfo=zone).astimezone(UTC)
    expected = of_dagster(text, start, 10, zone)

    assert of_pipeline(text, start, 10, zone) == of_declaration(text, start, 10, zone) == expected
    moments = (due - timedelta(seconds=1) for due in expected[1:])
    assert [Cron(text).at_or_before(moment, zone) for moment in moments] == expected[:-1]


def test_a_time_that_the_clocks_skip_or_repeat_is_due_once():
    for start, hours in (((2024, 3, 30), [1, 1, 0]), ((2024, 10, 26), [0, 1, 1])):
        times = of_pipeline("30 2 * * *", datetime(*start, tzinfo=UTC), 3)
        assert ([due.hour for due in times], len({due.date() for due in times})) == (hours, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("60 * * * *", '"60" is not between 0 and 59'),
        ("* * 0 * *", '"0" is not between 1 and 31'),
        ("*/0 * * * *", "is none of 5, 1-5"),
        ("0 6 LW * *", '"lw" is not between'),
        ("R 6 * * *", '"r" is not between'),
        ("0 0 6 * * *", "it must have five fields"),
        ("0 0 30 2 *", "that day never comes"),
        ("0 0 31 4,6 *", "that day never comes"),
    ],
)
def test_other_text_is_refused_by_both(text, cause):
    with pytest.raises(DefinitionError, match=cause):
        as_definition({"name": "a", "steps": [{"name": "a"}], "schedule": text})
    with pytest.raises(DeclarationError, match=cause):
        Declaration(name="a", source="in/", schedule=text)
