"""With a Python transform, the change feed is the function's result."""


def test_the_deletes_are_found_after_rows_are_dropped_and_reordered(store, load, write):
    def in_order(frame):
        frame = frame[frame["change_type"] != "HEARTBEAT"].sort_values("seq")
        return frame.assign(gone=frame["change_type"] == "DELETE")

    options = {"delete_when": "gone", "ignore_columns": ["_change_type", "gone", "seq"]}
    options |= {"key": "id", "incremental": True}
    header = "_change_type,seq,id,name\n"
    first = "DELETE,4,1,\nHEARTBEAT,3,0,\nINSERT,2,2,b\nINSERT,1,1,a\n"
    load(write("1.csv", header + first), in_order, **options)
    done = load(write("2.csv", header + "DELETE,6,2,\nINSERT,5,3,c\n"), in_order, incremental=True)

    assert (done.added, done.removed) == (1, 1)
    assert store.read("d").to_arrow().to_pylist() == [{"id": 3, "name": "c"}]
