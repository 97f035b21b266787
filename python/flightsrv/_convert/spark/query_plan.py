"""Detects when a Spark frame is certain to have the same rows as one that this process has converted.

Equal query plans are not enough: a file may have changed, or a function may read the clock. So the query plan must have
only Spark's own operators, over constants and unchanged files.
"""

import os
import re
import time
import uuid
from collections import deque
from typing import Any, NamedTuple

from ..._client import local_path
from ..._errors import log

# The first line has the leaf operators.
_OPERATORS = frozenset(
    """LocalRelation LogicalRelation OneRowRelation Range
    Aggregate Expand Filter Generate GlobalLimit Join LocalLimit Offset Project RebalancePartitions Repartition
    RepartitionByExpression Sample Sort Union Window WindowGroupLimit""".split()  # noqa: SIM905
)
_CLASS = re.compile(r'"class":"([\w.$]+)"')
_EXPRESSION_ID = re.compile(r'"id":\d+,"jvmId":"[\w-]+"')
_EXPRESSIONS = "org.apache.spark.sql.catalyst.expressions."
_USERS_CODE = re.compile(r"UDF|UDAF|UDTF|Aggregator|Reflect|\.objects\.(?!StaticInvoke|AssertNotNull)")
_FORMATS = ("ParquetFileFormat", "OrcFileFormat", "CSVFileFormat", "JsonFileFormat", "TextFileFormat")
_MAX_FILES = 1000  # each costs a request
_MIN_AGE_SECONDS = 2  # a newer file could change again within one tick of its clock


class _ConvertedFrame(NamedTuple):
    key: list[Any]
    query: Any
    fingerprint: str


class _MayDifferError(Exception):
    """The rows may differ between runs."""


_converted = deque[_ConvertedFrame](maxlen=32)  # each query plan keeps its constants in the JVM's memory


def has_jvm(frame: Any) -> bool:
    return "_jdf" in vars(frame)


def fingerprint(frame: Any, names: list[str]) -> str:
    """Returns the same value for frames that have the same rows, or "" if that cannot be known.

    Spark must not have optimized the frame yet, because that replaces the current time with a constant.
    """
    if not has_jvm(frame):
        return ""
    from py4j.protocol import Py4JError

    try:
        query, session = frame._jdf.queryExecution().optimizedPlan(), frame.sparkSession
        settings = session._jsparkSession.conf().getAll().mkString("\n")  # these include the application's id
        # Compare the JSON too, because sameResult treats (a + b) + c as a + (b + c), and 0.0 as -0.0.
        query_json = _EXPRESSION_ID.sub("", query.toJSON())
        key = [names, frame.schema, sorted(settings.splitlines()), query_json, _inputs(frame, query, query_json)]
        known = next((seen for seen in list(_converted) if seen.key == key and seen.query.sameResult(query)), None)
    except (_MayDifferError, OSError, Py4JError) as reason:  # Py4JError: this Spark has other internals
        log.debug("the frame is converted whether or not it was before: %s", reason)
        return ""
    if known is None:
        _converted.append(known := _ConvertedFrame(key, query, f"spark {uuid.uuid4()}"))
    return known.fingerprint


def _inputs(frame: Any, query: Any, query_json: str) -> list[Any]:
    """Returns everything that the rows depend on, other than the query plan and the settings."""
    if not query.deterministic():
        raise _MayDifferError("its plan is not deterministic")
    for kind in set(_CLASS.findall(query_json)):
        is_operator = kind.startswith("org.apache.spark.sql.") and kind.rpartition(".")[2] in _OPERATORS
        if not is_operator and (not kind.startswith(_EXPRESSIONS) or _USERS_CODE.search(kind)):
            raise _MayDifferError(f"its plan has a {kind}")
    if not query.subqueriesAll().isEmpty():
        raise _MayDifferError("its plan has a subquery")
    leaves, inputs = query.collectLeaves(), []
    for leaf in map(leaves.apply, range(leaves.size())):
        if leaf.nodeName() == "LogicalRelation":
            inputs.append(_files(frame.sparkSession, leaf.relation()))
    return inputs


def _files(session: Any, relation: Any) -> list[Any]:
    def kind(value: Any) -> str:
        return str(value.getClass().getSimpleName())

    if kind(relation) != "HadoopFsRelation" or kind(relation.fileFormat()) not in _FORMATS:
        raise _MayDifferError("it reads something other than plain files")
    index = relation.location()
    if kind(index) != "InMemoryFileIndex" or len(urls := index.inputFiles()) > _MAX_FILES:
        raise _MayDifferError("its files come from a catalogue, or are many")
    # Spark reads only the bytes that it listed, which may have been long ago.
    return [index.sizeInBytes(), *(_version(session, url) for url in sorted(urls))]


def _version(session: Any, url: str) -> tuple[Any, ...]:
    if path := local_path(url):
        found = os.stat(path)
        changed, version = found.st_ctime, (found.st_ino, found.st_size, found.st_mtime_ns)
    else:
        file = session._jvm.org.apache.hadoop.fs.Path(session._jvm.java.net.URI(url))
        status = file.getFileSystem(session._jsparkSession.sessionState().newHadoopConf()).getFileStatus(file)
        changed, version = status.getModificationTime() / 1000, status.getLen()
    if changed <= 0 or time.time() - changed < _MIN_AGE_SECONDS:
        raise _MayDifferError(f"{url} has only just changed, or does not say when")
    return url, changed, version
