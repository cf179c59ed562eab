import pyarrow as pa

from odvs.versions.changes import api as library
from odvs_tests.server.conftest import TOKEN, ok, problem
from odvs_tests.storage.histories import gc_now

ROUTE = "/datasets/orders/changes"


def add_order(store, number, **options):
    rows = store.read("orders").to_arrow()[-1:].set_column(0, "id", pa.array([number]))
    store.dataset("orders").commit(rows, incremental=True, **options)


def test_a_commit_between_two_pages_changes_nothing(api, store, orders):
    whole, pages = ok(api.get(ROUTE, params={"old": "v1"})), []
    while not pages or pages[-1]["next"]:
        token = {"page": pages[-1]["next"]} if pages else {}
        pages.append(ok(api.get(ROUTE, params={"old": "v1", "limit": 4} | token)))
        add_order(store, 10 + len(pages))

    head = str(store.read("orders@v2").snapshot_id)
    assert [row for page in pages for row in page["rows"]] == whole["rows"]
    assert [page["snapshot_id"] for page in pages] == [head] * 3
    assert whole["rows"][2] == {
        **{"id": 1, "price": "nan", "day": "2024-03-01", "fee": "1.10"},
        **{"_change_type": "UPDATE_AFTER", "_commit_snapshot_id": head},
    }
    assert [row["id"] for row in ok(api.get(ROUTE, params={"old": head}))["rows"]] == [11, 12, 13]


def test_a_page_looks_at_a_bounded_number_of_commits(api, orders, monkeypatch):
    monkeypatch.setattr(library, "_MAX_PAGE_STEPS", 1)

    first = ok(api.get(ROUTE))
    second = ok(api.get(ROUTE, params={"page": first["next"]}))

    assert (len(first["rows"]), len(second["rows"]), second["next"]) == (5, 9, None)


def test_a_token_is_refused_once_a_commit_of_its_feed_has_expired(api, store, orders):
    add_order(store, 10)
    add_order(store, 11, version="v4")
    token = ok(api.get(ROUTE, params={"old": "v1", "limit": 2}))["next"]
    gc_now(store, "orders", keep_unnamed="0d")

    assert "start again" in problem(api.get(ROUTE, params={"page": token}), 409)


def test_wrong_requests(open_api, api, store, orders):
    token = ok(api.get(ROUTE, params={"net": True, "limit": 2}))["next"]
    beyond = ok(api.get(ROUTE, params={"page": f"{token}{'9' * 15}"}))

    assert (beyond["rows"], beyond["next"]) == ([], None)
    for query in ({"page": "x"}, {"page": f"{token}."}, {"limit": 1}, {"old": "other@v1"}):
        problem(api.get(ROUTE, params=query), 422)
    assert "newer" in problem(api.get(ROUTE, params={"old": "v2", "new": "v1"}), 422)
    problem(api.get(ROUTE, params={"old": "v9"}), 404)
    problem(open_api(api_token=TOKEN).get(ROUTE), 401)
