"""When a name may move, what else stands for a dataset, and how odd names are shown."""

import json
import re
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import Server, ask, encode, run, warm

import flightsrv

GOOD = "id,price\n1,10\n2,20\n"


@pytest.fixture
def export(cache, tmp_path):
    """Is a file that has been warmed and pinned."""
    path = tmp_path / "export.csv"
    path.write_text(GOOD)
    warm(cache, path, "--pin")
    return path


def listed(cache):
    return [(d["name"], d["rows"], d.get("pinned", False)) for d in ask(cache, "ls")]


@pytest.mark.parametrize(
    ("text", "rows", "cause"),
    [
        ("id,price\n", 0, "there are no rows"),
        ("id,price\n1,10\n2,2.5\n3,30\n", 3, 'column "price" is float64, not int64'),
        ("id,price\n1,ten\n", 1, 'column "price" is string, not int64'),
        ("id\n1\n", 1, 'column "price" is missing'),
        ("price,id\n10,1\n", 1, 'column "price" comes before "id"'),
    ],
)
def test_a_name_and_its_pin_leave_good_data_only_by_force(cache, export, text, rows, cause):
    export.write_text(text)
    for flags in (["--pin"], ["--name", "export", "--optional-name"]):  # the second finds it cached
        said = run("warm", export, *flags, "--cache", cache, status=1).stderr
        assert cause in said
        assert "--force" in said
    assert listed(cache) == [("export", 2, True), ("", rows, False)]
    assert ask(cache, "inspect", re.search(r"new dataset (\w+)", said)[1])["rows"] == rows
    assert warm(cache, export, "--force")["cached"]
    assert listed(cache) == [("export", rows, True), ("", 2, False)]


def test_changed_options_excuse_changed_types_but_not_an_empty_dataset(cache, export):
    assert warm(cache, export, "--type", "price=string")["columns"][1]["dtype"] == "string"
    export.write_text("id,price\n")
    assert "--force" in run("warm", export, "--cache", cache, status=1).stderr


def test_options_are_compared_with_those_of_the_latest_conversion(cache, export):
    assert warm(cache, export, "--null", "none")["id"] == ask(cache, "ls")[0]["id"]  # the same dataset
    export.write_text(GOOD + "3,2.5\n")
    for flags in ([], ["--compression", "zstd"]):  # which changes no type
        assert "--force" in run("warm", export, "--null", "none", *flags, "--cache", cache, status=1).stderr


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ({"a": [1]}, {"new": ["x"], "a": [2]}, None),
        ({"a": [None]}, {"a": [1.5]}, None),
        ({"a": ["x"]}, {"a": pa.array(["y"], pa.large_string())}, None),
        ({"a": [[1], [1, 2]]}, {"a": [[1, 2, 3]]}, None),
        ({"a": pa.array([], pa.string())}, {"b": [1]}, None),
        ({"a": [1]}, {"a": [None]}, '"a" is null'),
        ({"a": [[1, 2]], "b": [1]}, {"a": [[1, 2], [3]]}, None),
        ({"a": [[1, 2]]}, {"a": [1]}, '"a" is int64, not int64 of shape'),
        ({"a": [{"b": 1}]}, {"a": [{"b": 0.5}]}, '"a.b" is float64'),
    ],
)
def test_an_upload_moves_a_name_by_the_same_rule(server, request, before, after, cause):
    where = {"name": request.node.callspec.id.replace("/", ""), "server": server.uri}
    first = flightsrv.make_converter(pa.table(before), **where)
    for _ in range(2 if cause else 0):  # the second is a lookup
        with pytest.raises(flightsrv.InputError, match=f"{cause}.*pass force=True"):
            flightsrv.make_converter(pa.table(after), **where)
        assert server.action("inspect", dataset=first.name)["id"] == first.id
    second = flightsrv.make_converter(pa.table(after), force=bool(cause), **where)
    assert server.action("inspect", dataset=first.name)["id"] == second.id != first.id


def test_a_draft_moves_a_name_by_the_same_rule(server):
    server.upload(pa.table({"a": [1]}), name="drafted")
    draft = server.action("begin")["draft"]
    receipt = server.upload(pa.table({"a": ["x"]}), draft=draft, partition=0)["receipt"]
    commit = {"draft": draft, "receipts": [receipt], "name": "drafted"}
    with pytest.raises(pa.ArrowInvalid, match='pass "force"'):
        server.action("commit", **commit)
    assert server.action("commit", force=True, **commit)["dataset"]["name"] == "drafted"


def test_a_class_keeps_its_number(cache, tmp_path):
    def add(label):
        (tmp_path / "pets" / label).mkdir(parents=True)
        (tmp_path / "pets" / label / f"{label}.png").write_bytes(encode(np.eye(2, dtype="uint8")))
        return ["warm", tmp_path / "pets", "--cache", cache]

    add("ant")
    run(*add("cat"))
    run(*add("dog"))
    assert 'class 1 of column "label" is "bee", not "cat"' in run(*add("bee"), status=1).stderr


def test_a_list_forces_an_entry_or_all(cache, export):
    for text, entry, flags in [("id\n1\n", ", force: true", []), ("id\n", "", ["--force"])]:
        export.write_text(text)
        command = ["warm", "-f", "-", "--cache", cache]
        assert '"force": true' in run(*command, input=f"- {{sources: {export}}}", status=1).stdout
        run(*command, *flags, input=f"- {{sources: {export}{entry}}}")
    assert listed(cache)[0] == ("export", 0, True)


def test_python_gets_the_new_rows_if_it_asked_for_no_name(cache, export):
    export.write_text("id,price\n1,oops\n")
    with pytest.warns(UserWarning, match='the name "export" stays .* force=True'):
        data = flightsrv.make_converter(export, cache=cache)
    assert (data.name, list(data)) == (None, [{"id": 1, "price": "oops"}])
    assert listed(cache)[0] == ("export", 2, True)
    assert flightsrv.make_converter(export, cache=cache, force=True).name == "export"


def test_an_id_needs_six_digits_everywhere(cache, export):
    whole, job = ask(cache, "ls")[0]["id"], ask(cache, "jobs")[0]["id"]
    for command in ("inspect", "head", "preload", "verify", "pin", "unpin", "rm", "jobs"):
        known = job if command == "jobs" else whole
        assert "at least 6 digits" in run(command, known[:5], "--cache", cache, status=1).stderr
        run(command, known[:6], "--cache", cache, status=int(command == "rm"))  # it has a name to remove it by
    with Server(cache) as server:
        for read in (
            server.read,
            lambda id_: server.get(mix=[{"dataset": id_, "weight": 1}]).read_all(),
            lambda id_: flightsrv.open(id_, server=server.uri),
            lambda id_: flightsrv.mix({id_: 1}, server=server.uri),
        ):
            with pytest.raises(LookupError, match="at least 6 digits"):
                read(whole[:1])
            assert len(read(whole[:6])) == 2


READING_COMMANDS = [["verify"], ["ls"], ["jobs"], ["gc"], ["gc", "--dry-run"], ["inspect", "d"], ["rm", "d"]]


def test_a_mistyped_cache_is_an_error_and_is_not_created(tmp_path, store):
    (tmp_path / "notes.txt").touch()
    for cache in (tmp_path / "typo", tmp_path, store.cache):
        for command in READING_COMMANDS:
            assert ask(cache, *command, status=1)["code"] == "NotFound", (cache, command)
    with pytest.raises(flightsrv.NotFoundError):
        flightsrv.open("d", cache=tmp_path / "typo")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_cache_that_was_never_filled_can_be_listed_but_not_verified(cache, tmp_path, monkeypatch):
    monkeypatch.delenv("FLIGHTSRV_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    cache.mkdir()
    with Server(tmp_path / "new") as server:
        for where in ([], ["--cache", cache], ["--server", server.uri]):
            assert json.loads(run("ls", "--json", *where).stdout) == []
            assert "there is no cache" in run("verify", *where, status=1).stderr


ODD = "a\x1b[2J\nforged\u202e\x9b\x7f"


def check_shown(text):
    assert "forged" in text
    assert "\nforged" not in text
    assert text.replace("\n", "").isprintable()


def test_odd_names_reach_no_terminal(cache, tmp_path):
    (folder := tmp_path / "d").mkdir()
    pq.write_table(pa.table({ODD: [1], "s": [{ODD: ODD}]}), folder / "rows.parquet")
    pq.write_table(pa.table({"x": [1]}), folder / f"_{ODD}.parquet")  # it is left out, with a warning
    name = "forged\u202e"
    with Server(cache, "--log-format", "json") as server, Server(cache) as text_server:
        for status, *command in [
            (0, "warm", folder, "--name", name, "--upload"),
            (0, "inspect", name),
            (0, "head", name),
            (0, "ls"),
            (1, "head", name, "--columns", "unknown"),
            (1, "head", name, "--filter", "unknown > 1"),
            (1, "warm", folder, "--upload", "--columns", "unknown"),
            (1, "warm", folder, "--upload", "--type", "*=date32"),
            (1, "warm", tmp_path / ODD, "--upload"),
            (0, "jobs"),
        ]:
            for flags in (["--server", text_server.uri], ["--server", server.uri, "--json"]):
                done = run(*command, *flags, status=status)
                check_shown(done.stdout + done.stderr)
        assert ask(cache, "head", name) == [{ODD: 1, "s": {ODD: ODD}}]
        check_shown(server.log.read_text())
        check_shown(text_server.log.read_text())
        with pytest.raises(pa.ArrowException) as raised:
            server.read(name, columns=["unknown"])
        check_shown(str(raised.value))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = flightsrv.make_converter(folder, cache=cache)
    for text in (str(caught[0].message), repr(data), str(flightsrv.InputError(ODD))):
        check_shown(text)
    for options in ({"columns": ["unknown"]}, {"label": "unknown"}):
        with pytest.raises(flightsrv.Error) as raised:
            list(data.make_reader(**options))
        check_shown(str(raised.value))
