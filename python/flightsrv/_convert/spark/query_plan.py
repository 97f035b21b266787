"""Tells when a Spark frame is sure to have the rows of one that this process has converted.

Equal plans are not enough: a file may have changed, a table grown, or a function read the clock.
So a plan counts only if it is made of Spark's own operators, over constants and unchanged files.
"""

import os
import re
import time
import uuid
from collections import deque
from typing import Any, NamedTuple

from ..._client.server import local_path
from ..._errors import log

# The leaves are in the first line.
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
_MOST_FILES = 1000  # each costs a request
_SETTLED_SECONDS = 2  # a newer file could change again within one tick of its clock


class _Seen(NamedTuple):
    facts: list[Any]
    plan: Any
    fingerprint: str


class _UnsureError(Exception):
    """The rows may differ from run to run."""


_seen: deque[_Seen] = deque(maxlen=32)  # a plan keeps its constants in the JVM's memory


def has_jvm(frame: Any) -> bool:
    return "_jdf" in vars(frame)


def fingerprint(frame: Any, names: list[str]) -> str:
    """Returns one value for all the frames that have the same rows, and "" where that cannot be known.

    The frame must not have been planned yet, since that fixes the current time in it.
    """
    if not has_jvm(frame):
        return ""
    from py4j.protocol import Py4JError

    try:
        plan, session = frame._jdf.queryExecution().optimizedPlan(), frame.sparkSession
        settings = session._jsparkSession.conf().getAll().mkString("\n")  # the application's id is among them
        # Spark alone takes (a + b) + c for a + (b + c), and 0.0 for -0.0.
        written = _EXPRESSION_ID.sub("", plan.toJSON())
        facts = [names, frame.schema, sorted(settings.splitlines()), written, _inputs(frame, plan, written)]
        known = next((seen for seen in list(_seen) if seen.facts == facts and seen.plan.sameResult(plan)), None)
    except (_UnsureError, OSError, Py4JError) as reason:  # the last is also how another Spark's internals show
        log.debug("the frame is converted whether or not it was before: %s", reason)
        return ""
    if known is None:
        _seen.append(known := _Seen(facts, plan, f"spark {uuid.uuid4()}"))
    return known.fingerprint


def _inputs(frame: Any, plan: Any, written: str) -> list[Any]:
    """Returns all that the rows depend on, besides the plan and the settings."""
    if not plan.deterministic():
        raise _UnsureError("its plan is not deterministic")
    for kind in set(_CLASS.findall(written)):
        is_operator = kind.startswith("org.apache.spark.sql.") and kind.rpartition(".")[2] in _OPERATORS
        if not is_operator and (not kind.startswith(_EXPRESSIONS) or _USERS_CODE.search(kind)):
            raise _UnsureError(f"its plan has a {kind}")
    if not plan.subqueriesAll().isEmpty():
        raise _UnsureError("its plan has a subquery")
    leaves, inputs = plan.collectLeaves(), []
    for leaf in map(leaves.apply, range(leaves.size())):
        if leaf.nodeName() == "LogicalRelation":
            inputs.append(_files(frame.sparkSession, leaf.relation()))
    return inputs


def _files(session: Any, relation: Any) -> list[Any]:
    def kind(value: Any) -> str:
        return str(value.getClass().getSimpleName())

    if kind(relation) != "HadoopFsRelation" or kind(relation.fileFormat()) not in _FORMATS:
        raise _UnsureError("it reads something other than plain files")
    index = relation.location()
    if kind(index) != "InMemoryFileIndex" or len(urls := index.inputFiles()) > _MOST_FILES:
        raise _UnsureError("its files come from a catalogue, or are many")
    # Spark reads as many bytes as it has listed, which may have been long ago.
    return [index.sizeInBytes(), *(_version(session, url) for url in sorted(urls))]


def _version(session: Any, url: str) -> tuple[Any, ...]:
    if path := local_path(url):
        found = os.stat(path)
        changed, version = found.st_ctime, (found.st_ino, found.st_size, found.st_mtime_ns)
    else:
        file = session._jvm.org.apache.hadoop.fs.Path(session._jvm.java.net.URI(url))
        status = file.getFileSystem(session._jsparkSession.sessionState().newHadoopConf()).getFileStatus(file)
        changed, version = status.getModificationTime() / 1000, status.getLen()
    if changed <= 0 or time.time() - changed < _SETTLED_SECONDS:
        raise _UnsureError(f"{url} has only just changed, or does not say when")
    return url, changed, version
