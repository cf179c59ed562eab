import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from email.utils import formatdate
from itertools import count

import pytest

from odvs.columnar.workspace import Workspace
from odvs_tests.sources.locations.servers import Reply

LONG_AGO = "Mon, 01 Jan 2024 00:00:00 GMT"


def page(number, **headers):
    return Reply(b"n\n%d\n" % number, headers={k.replace("_", "-"): v for k, v in headers.items()})


def test_a_new_version_takes_the_place_of_the_old(site, stored, cached):
    for number in [1, 1, 2, 2, 3]:
        site.pages["/a.csv"] = page(number, ETag=f'W/"{number}"')
        assert stored(f"{site.url}/a.csv") == {"n": [number]}
    assert len(site.downloads) == 3
    assert [path.read_bytes() for path in cached()] == [b"n\n3\n"]


def test_a_time_of_change_serves_without_an_etag_even_if_it_goes_back(site, stored):
    for number, time in [(1, LONG_AGO), (1, LONG_AGO), (2, LONG_AGO.replace("2024", "2018"))]:
        site.pages["/a.csv"] = page(number, Last_Modified=time)
        assert stored(f"{site.url}/a.csv") == {"n": [number]}
    assert len(site.downloads) == 2


@pytest.mark.parametrize("kind", ["nothing", "just written", "no-store"])
def test_a_file_is_fetched_again_if_nothing_shows_that_it_is_the_same(site, stored, cached, kind):
    headers = {
        "nothing": {},
        "just written": {"Last_Modified": formatdate(usegmt=True)},
        "no-store": {"ETag": '"1"', "Cache_Control": "no-store"},
    }[kind]
    for number in [1, 2]:
        site.pages["/a.csv"] = page(number, **headers)
        assert (stored(f"{site.url}/a.csv"), cached()) == ({"n": [number]}, [])


def test_an_etag_is_not_believed_for_another_token_or_another_target(site, stored):
    site.pages["/a.csv"] = lambda request: page(int(request.query["token"][0]), ETag='"same"')
    for number in [1, 2]:
        assert stored(f"{site.url}/a.csv?token={number}") == {"n": [number]}
    for number in [3, 4]:
        site.pages["/latest"] = Reply(status=302, headers={"Location": f"/{number}.csv"})
        site.pages[f"/{number}.csv"] = page(number, ETag='"same"')
        assert stored(f"{site.url}/latest") == {"n": [number]}


@pytest.mark.parametrize("damage", ["bytes", "note", "no file", "no note", "no cache"])
def test_a_damaged_or_deleted_entry_is_fetched_again(site, stored, cached, damage):
    site.pages["/a.csv"] = page(1, ETag='"1"')
    stored(f"{site.url}/a.csv")
    (file,) = cached()
    {
        "bytes": lambda: file.write_bytes(b"n\n7\n"),
        "note": lambda: file.with_suffix(".json").write_bytes(b"{\xff"),
        "no file": file.unlink,
        "no note": file.with_suffix(".json").unlink,
        "no cache": lambda: shutil.rmtree(file.parent),
    }[damage]()
    assert stored(f"{site.url}/a.csv") == stored(f"{site.url}/a.csv") == {"n": [1]}
    assert len(site.downloads) == 2


def test_a_cache_that_cannot_be_written_fails_no_commit(site, stored, write):
    write("home/cache/downloads", "a file in the folder's place")
    site.pages["/a.csv"] = page(1, ETag='"1"')
    assert stored(f"{site.url}/a.csv") == {"n": [1]}


def test_a_copy_that_has_long_been_unused_is_removed(site, stored, cached):
    for number in [1, 2]:
        site.pages[f"/{number}.csv"] = page(number, ETag='"1"')
        stored(f"{site.url}/{number}.csv")
    folder = cached()[0].parent
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    (folder / "swept").touch()
    stored(f"{site.url}/2.csv")
    os.utime(folder / "swept", (0, 0))
    stored(f"{site.url}/2.csv")
    assert [path.read_bytes() for path in cached()] == [b"n\n2\n"]
    assert len(site.downloads) == 2


def test_a_download_reports_each_byte_as_progress(site, stored, monkeypatch):
    bars = {}

    def track(workspace, label, total):
        return nullcontext(bars.setdefault((label, total), []).append)

    monkeypatch.setattr(Workspace, "track", track)
    site.pages["/a.csv"] = Reply(b"n\n" + b"1\n" * 100_000)
    stored(f"{site.url}/a.csv")
    assert sum(bars["Downloading", 200_002]) == 200_002


RACER = """
import sys
from odvs.columnar.workspace import Workspace
from odvs.settings import load_settings
from odvs.sources.locations.find import fetch_files

settings = load_settings()
print(flush=True)
input()
for turn in range(30):
    workspace = Workspace(settings.home / "cache" / "scratch", 1 << 20)
    (file,) = fetch_files(sys.argv[1], settings, workspace)
    lines = file.path.read_text().split()
    print(len(lines), *set(lines))
"""


def test_racing_processes_each_get_the_version_that_the_server_told_them_of(site, cached):
    turns, told = count(), {str(racer): [] for racer in range(3)}

    def changing(request):
        version = next(turns) // 4 % 3
        told[request.query["sig"][0]].append(f"50000 {version}")
        return Reply(b"%d\n" % version * 50_000, headers={"ETag": f'"{version}"'})

    site.pages["/a.csv"] = changing
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = {
        name: subprocess.Popen(
            [sys.executable, "-c", RACER, f"{site.url}/a.csv?sig={name}"], **pipes
        )
        for name in told
    }
    for racer in racers.values():
        racer.stdout.readline()
    for racer in racers.values():
        print(file=racer.stdin, flush=True)
    assert {name: racer.communicate()[0].splitlines() for name, racer in racers.items()} == told
    assert [racer.returncode for racer in racers.values()] == [0, 0, 0]
    assert len(cached()) == 1
    assert len(site.downloads) < len(site.requests) == 90
