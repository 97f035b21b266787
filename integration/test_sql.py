import datetime as dt
import json
import math
import os
import sqlite3
from decimal import Decimal

import postgres
import pyarrow as pa
import pytest
from harness import Server, ask, run, values, warm

import flightsrv


@pytest.fixture(scope="module")
def database():
    with postgres.running() as running:
        yield running


def rows(server, *args):
    table = server.read(warm(server.cache, *args, "--name", "sql", "--force")["id"])
    return {name: values(table[name]) for name in table.column_names}, table.schema


def test_postgres_values_keep_their_types(server, database):
    cases = {
        "true": (True, pa.bool_()),
        "(-32768)::int2": (-32768, pa.int16()),
        "9007199254740993": (9007199254740993, pa.int64()),
        "0.1::float4": (pa.scalar(0.1, pa.float32()).as_py(), pa.float32()),
        "'-Infinity'::float8": (-math.inf, pa.float64()),
        "-12345678901234567890.12::numeric(30,2)": (-12345678901234567890.12, pa.float64()),
        "'-12345678901234567890.12'::numeric(30,2)": (Decimal("-12345678901234567890.12"), pa.decimal128(30, 2)),
        "E'007 \"é\"\\n'": ('007 "é"\n', pa.string()),
        "'NULL'::varchar": ("NULL", pa.string()),
        "'\\x00ff'::bytea": (b"\0\xff", pa.binary()),
        "''::bytea": (b"", pa.binary()),
        "'2024-01-02'::date": (dt.date(2024, 1, 2), pa.date32()),
        "'12:34:56.5'::time": (dt.time(12, 34, 56, 500000), pa.time64("us")),
        "'2024-01-02 03:04'::timestamp": (dt.datetime(2024, 1, 2, 3, 4), pa.timestamp("us")),
        "'2024-01-02 03:04+02'::timestamptz": (dt.datetime(2024, 1, 2, 1, 4, tzinfo=dt.UTC), pa.timestamp("us", "UTC")),
        """'{"a": 1}'::jsonb""": ('{"a": 1}', pa.string()),
        "'{{1,2},{3,NULL}}'::int4[]": ([[1, 2], [3, None]], pa.list_(pa.list_(pa.int32(), 2), 2)),
        "ARRAY['a,b', 'NULL', NULL]": (["a,b", "NULL", None], pa.list_(pa.string(), 3)),
        "NULL::int4": (None, pa.int32()),
        "'[1,-2.5]'::vector": ([1, -2.5], pa.fixed_shape_tensor(pa.float32(), [2])),
        "'[0.5]'::halfvec": ([0.5], pa.fixed_shape_tensor(pa.float16(), [1])),
    }
    assert database.run("CREATE EXTENSION vector").returncode == 0
    columns = ", ".join(f"{value} AS c{i}" for i, value in enumerate(cases))
    got, schema = rows(server, database.url, "--query", f"SELECT {columns};")
    assert [(got[field.name][0], field.type) for field in schema] == list(cases.values())

    got, schema = rows(server, database.url, "--query", "SELECT 1::int2 AS a, 'x' AS b WHERE false")
    assert (got, schema.types) == ({"a": [], "b": []}, [pa.int16(), pa.string()])


def test_domains_have_the_types_of_their_bases(server, database):
    domains = (
        "age AS int2",
        "adult AS age",
        "price AS numeric(5,2)",
        "pair AS int4[]",
        "tag AS text",
        "at AS timestamptz",
    )
    assert database.run("; ".join(f"CREATE DOMAIN {domain}" for domain in domains)).returncode == 0
    noon = dt.datetime(2024, 1, 2, 12, tzinfo=dt.UTC)
    cases = {
        "7::adult": (7, pa.int16()),
        "ARRAY[7, NULL]::adult[]": ([7, None], pa.list_(pa.int16(), 2)),
        "1.5::price": (Decimal("1.50"), pa.decimal128(5, 2)),
        "ARRAY[1.5]::price[]": ([Decimal("1.50")], pa.list_(pa.decimal128(5, 2), 1)),
        "ARRAY['{1,2}'::pair]": ([[1, 2]], pa.fixed_shape_tensor(pa.int32(), [1, 2])),
        "ARRAY['7']::tag[]": (["7"], pa.list_(pa.string(), 1)),
        "ARRAY['2024-01-02 12:00Z', NULL]::at[]": ([noon, None], pa.list_(pa.timestamp("us", "UTC"), 2)),
    }
    columns = ", ".join(f"{value} AS c{i}" for i, value in enumerate(cases))
    got, schema = rows(server, database.url, "--query", f"SELECT {columns}")
    assert [(got[field.name][0], field.type) for field in schema] == list(cases.values())


@pytest.mark.parametrize(("zone", "day"), [("UTC", 2), ("Asia/Tokyo", 2), ("America/New_York", 1)])
def test_a_sessions_settings_change_no_value_but_keep_what_the_query_means(server, database, zone, day):
    name = zone.rpartition("/")[2].lower()
    database.run(f"CREATE DATABASE {name}")
    for setting in (f"TimeZone = '{zone}'", "DateStyle = German", "IntervalStyle = iso_8601", "bytea_output = escape"):
        assert database.run(f"ALTER DATABASE {name} SET {setting}").returncode == 0
    cases = {
        "'9999-12-31 23:59:59+00'::timestamptz": dt.datetime(9999, 12, 31, 23, 59, 59, tzinfo=dt.UTC),
        "ARRAY['0001-01-01 00:00+00'::timestamptz]": [dt.datetime(1, 1, 1, tzinfo=dt.UTC)],
        "'2024-01-02 01:00+00'::timestamptz::date": dt.date(2024, 1, day),
        "'1 day'::interval": "1 day",
        "'\\xff'::bytea": b"\xff",
        "'infinity'::timestamptz": None,
    }
    columns = ", ".join(f"{value} AS c{i}" for i, value in enumerate(cases))
    query = [database.url.removesuffix("postgres") + name, "--query", f"SELECT {columns}"]
    assert "--null infinity" in run("warm", "--cache", server.cache, *query, status=1).stderr
    got, _ = rows(server, *query, "--null", "infinity")
    assert [column[0] for column in got.values()] == list(cases.values())


def test_a_query_runs_again_unless_it_has_a_version(cache, database):
    database.run("CREATE TABLE t AS SELECT generate_series(1, 5000) AS n")
    query = [database.url, "--query", "SELECT n FROM t ORDER BY n"]
    first, versioned = warm(cache, *query), warm(cache, *query, "--query-version", "1")
    assert (first["name"], first["rows"], versioned["id"], versioned["cached"]) == ("postgres", 5000, first["id"], True)
    database.run("INSERT INTO t VALUES (0)")
    assert warm(cache, *query, "--query-version", "1")["rows"] == 5000
    assert warm(cache, *query, "--query-version", "2")["rows"] == warm(cache, *query)["rows"] == 5001

    for query, message in [
        ("DELETE FROM t RETURNING n", "read-only"),
        ("SELECT 1; DELETE FROM t", "multiple commands"),
        ("SELECT 1 / (n - 4000) FROM t", "division by zero"),
        ("SELECT n, n FROM t", 'two columns the name "n"'),
        ("SELECT 'infinity'::date AS d", 'result row 1: column "d": "infinity" is no date32'),
    ]:
        assert message in run("warm", "--cache", cache, database.url, "--query", query, status=1).stderr
    assert database.run("SELECT count(*) FROM t").stdout == "5001\n"


def test_the_password_is_kept_nowhere(tmp_path, cache, database):
    as_setting = f"{database.root}?user=me&password=s3cr%40t%2Fw%23rd"
    (tmp_path / "list.yaml").write_text(json.dumps([{"sources": database.url, "options": {"query": "SELECT x"}}]))
    with Server(cache, "--connection", f"shop={database.url}", "--log-level", "debug") as server:
        shown = [run("warm", "--server", server.uri, "-f", tmp_path / "list.yaml", "--json", status=1)]
        for url, status in [
            (database.url, 0),
            (as_setting, 0),
            (database.url.replace("w#rd", "wrong"), 1),
            (database.url + "?sslmode=nonsense", 1),
            (database.root.replace("://", "://me:a?b=s3cret@"), 1),
        ]:
            query = ["--query", f"SELECT {len(shown)} AS n", "--name", "n"]
            shown.append(run("warm", "--server", server.uri, url, *query, status=1))
            shown.append(run("warm", "--cache", cache, url, *query, status=status))
            named = os.environ | {"FLIGHTSRV_CONNECTION": f"db={url}"}
            shown.append(run("warm", "--cache", cache, "sql:db", *query, status=status + ("a?b" in url), env=named))
        shown.append(run("serve", "--cache", cache, "--connection", database.url, status=2))
        shown.append(run("warm", "--server", server.uri, "sql:shop", "--query", "SELECT x", status=1))
        shown.append(run("warm", "--server", server.uri, "sql:shop", "--query", "SELECT 1"))
        shown += [run(*command, "--server", server.uri, "--json") for command in (["jobs"], ["inspect", "n"])]
        assert "127.0.0.1" in shown[-2].stdout
        written = [server.log.read_bytes(), *(path.read_bytes() for path in cache.rglob("*") if path.is_file())]
    assert not [text for text in written + [(s.stdout + s.stderr).encode() for s in shown] if b"s3cr" in text]

    data = flightsrv.make_converter(database.url, query="SELECT 7 AS n", cache=tmp_path / "own")
    assert next(iter(data.make_reader()))["n"].tolist() == [7]
    with Server(cache) as server, pytest.raises(flightsrv.Error) as raised:
        flightsrv.make_converter(database.url, query="SELECT x", server=server.uri)
    assert "s3cr" not in str(raised.value)


def test_a_version_belongs_to_one_database(cache, database, monkeypatch):
    for name, rows in (("postgres", 8), ("template1", 9)):
        monkeypatch.setenv("PGDATABASE", name)
        query = ["--query", "SELECT generate_series(1, length(current_database()))", "--query-version", "1"]
        assert warm(cache, database.url.removesuffix("/postgres"), *query, "--name", "n")["rows"] == rows


def test_a_server_connects_only_to_its_named_connections(cache, database):
    with Server(cache, "--connection", f"shop={database.url}") as server:
        data = flightsrv.make_converter("sql:shop", query="SELECT 1", server=server.uri)
        assert (len(data), data.name) == (1, "shop")
        assert server.action("inspect", dataset="shop")["origin"]["sources"] == ["sql:shop"]
        for source, message in [(database.url, "--connection NAME=URL"), ("sql:shp", 'did you mean "shop"')]:
            assert message in run("warm", "--server", server.uri, source, "--query", "SELECT 1", status=1).stderr
    assert "--connection shop=URL" in run("warm", "--cache", cache, "sql:shop", "--query", "SELECT 1", status=1).stderr
    assert "--connection NAME=URL" in run("serve", "--cache", cache, "--source-root", database.url, status=1).stderr


def test_sqlite(server, tmp_path):
    path = tmp_path / "a b?.db"
    with sqlite3.connect(path, isolation_level=None) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute('CREATE TABLE "a""b" (n INTEGER, x, ok BOOLEAN, day DATE, data BLOB, code TEXT)')
        db.execute("""INSERT INTO "a""b" VALUES (9007199254740993, 1, 1, '2024-01-02', x'00ff', '007')""")
        db.execute('INSERT INTO "a""b" VALUES (2, 2.5, 0, NULL, NULL, NULL)')
        assert rows(server, path)[0] == {
            "n": [9007199254740993, 2],
            "x": [1.0, 2.5],
            "ok": [True, False],
            "day": ["2024-01-02", None],
            "data": [b"\0\xff", None],
            "code": ["007", None],
        }
        db.execute("""INSERT INTO "a""b" (n, x) VALUES (1, 'many')""")  # only the log has it
        query = ["--query", 'SELECT n, day FROM "a""b" ORDER BY n -- sorted', "--type", "day=date"]
        want = {"n": [1, 2, 9007199254740993], "day": [None, None, dt.date(2024, 1, 2)]}
        assert rows(server, f"sqlite:///{path}", *query)[0] == want
        assert "from a query on" in run("inspect", "sql", "--cache", server.cache).stdout

        def error(*args):
            return run("warm", "--cache", server.cache, path, *args, status=1).stderr

        assert 'result row 3: column "x": the string "many" follows the value 1' in error()
        for query in ['DELETE FROM "a""b"', f"SELECT 1); VACUUM INTO '{tmp_path}/copy'; SELECT * FROM (SELECT 1"]:
            assert "must be one SELECT" in error("--query", query)
        assert "over the limit of 256 MiB" in error("--query", "SELECT zeroblob(900000000)")
        blob = ["--query", "SELECT x'00ff' AS b, ';' AS s; -- and nothing else"]
        assert "cast it in the query" in error(*blob, "--type", "b=string")
        assert warm(server.cache, path, *blob, "--type", "b=binary")["id"] == warm(server.cache, path, *blob)["id"]
        db.execute("CREATE TABLE other (n)")
        assert '"other"' in error()
    assert not (tmp_path / "copy").exists()
    assert ask(server.cache, "inspect", "sql")["rows"] == 3
