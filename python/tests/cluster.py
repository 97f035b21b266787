"""A Spark cluster of real executor processes, on loopback."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pyspark
import pytest
from harness import ROOT, wait_until
from pyspark.sql import SparkSession

QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.maxResultSize": "1m",  # far less than a frame's rows
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.executor.extraJavaOptions": QUICK_JVM,
    "spark.task.maxFailures": "3",
    "spark.sql.shuffle.partitions": "3",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "1000",
    "spark.locality.wait": "0",
    # A copy of a task runs only on another host, so these matter only within another_host.
    "spark.speculation": "true",
    "spark.speculation.quantile": "0.5",
    "spark.speculation.efficiency.enabled": "false",
}


@contextmanager
def cluster(folder, runtime, s3_endpoint):
    """Its executors have embedded servers of their own, as they would on other machines."""
    (home := folder / "home").mkdir()  # the workers write their logs there, so it is not the package's folder
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    environment = {
        "SPARK_HOME": home,
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": folder,
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(str(ROOT / name) for name in ("python", "integration")),
        "AWS_ENDPOINT_URL": s3_endpoint,
        "FLIGHTSRV_DISK_DIR": folder / "disk",
    }
    if (java := Path(sys.prefix, "lib", "jvm")).exists():
        environment["JAVA_HOME"] = java
    on_interrupt = signal.getsignal(signal.SIGINT)  # Spark puts its own there for good
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, str(value))
        own = {"spark.sql.warehouse.dir": str(folder / "tables"), "spark.executorEnv.FLIGHTSRV_RUNTIME_DIR": runtime}
        session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=SETTINGS | own).getOrCreate()
        session.environment = dict(os.environ)
    gateway = session.sparkContext._gateway
    try:
        session.sparkContext.setLogLevel("OFF")
        wait_until(lambda: executors(session) == 2)
        yield session
    finally:
        signal.signal(signal.SIGINT, on_interrupt)
        session.stop()
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait()


def executors(session):
    return session.sparkContext._jsc.sc().getExecutorIds().size()


@contextmanager
def another_host(session):
    """Adds an executor that knows this machine by another name."""
    context = session.sparkContext
    driver = f"spark://CoarseGrainedScheduler@127.0.0.1:{context.getConf().get('spark.driver.port')}"
    command = [
        Path(session.environment["SPARK_HOME"], "bin", "spark-class"),
        "org.apache.spark.executor.CoarseGrainedExecutorBackend",
        *("--driver-url", driver, "--app-id", context.applicationId, "--executor-id", "100", "--cores", "1"),
        *("--hostname", "localhost", "--bind-address", "127.0.0.1"),
    ]
    environment = session.environment | {"JDK_JAVA_OPTIONS": QUICK_JVM, "SPARK_EXECUTOR_MEMORY": "1g"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, cwd=session.environment["SPARK_LOCAL_DIRS"], **quiet) as process:
        try:
            wait_until(lambda: process.poll() is not None or executors(session) == 3)
            assert process.poll() is None
            yield
        finally:
            process.terminate()
    wait_until(lambda: executors(session) == 2)
