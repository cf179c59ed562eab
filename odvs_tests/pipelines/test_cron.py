from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from dagster._utils.schedules import cron_string_iterator

from odvs.pipelines.cron import Cron

PARIS = ZoneInfo("Europe/Paris")


def following(cron, moment, count):
    return [moment := cron.after(moment) for _ in range(count)]


@pytest.mark.parametrize(
    "text",
    [
        "*/20 9-11 * * *",
        "0 6 * * mon-fri",
        "5,35 0 1 */3 *",
        "0 12 13 * 5",
        "0 9 * * 7",
        "@monthly",
    ],
)
def test_the_times_are_those_that_dagster_gives(text):
    start, cron = datetime(2024, 2, 27, 0, 1, tzinfo=UTC), Cron(text, PARIS)
    expected = list(islice(cron_string_iterator(start.timestamp(), text, PARIS.key), 15))

    assert following(cron, start, 15) == expected
    assert [cron.at_or_before(due - timedelta(seconds=1)) for due in expected[1:]] == expected[:-1]


def test_a_time_that_the_clocks_skip_or_repeat_is_due_once():
    cron = Cron("30 2 * * *", PARIS)
    for start, hours in (((2024, 3, 30), [1, 1, 0]), ((2024, 10, 26), [0, 0, 1])):
        times = following(cron, datetime(*start, tzinfo=UTC), 3)
        assert ([due.hour for due in times], len({due.date() for due in times})) == (hours, 3)


@pytest.mark.parametrize(
    "text", ["60 * * * *", "* * 0 * *", "5-1 * * * *", "*/0 * * * *", "* * L * *"]
)
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match='"'):
        Cron(text, PARIS)
