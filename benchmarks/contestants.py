"""One contestant of bench.py, in a process of its own: contestants.py NAME SOURCE OUT [ARGUMENT ...].

It does its work twice, unless the first time takes over a minute, and writes when each time began and ended.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

LONG_SECONDS = 60

Work = Callable[[Path, Path], object]


def lungcast_load(*options: str) -> Work:
    return lambda source, out: _lungcast("backfill", "site", source, "--lake", out, *options)


def lungcast_bins() -> Work:
    return lambda lake, _: _lungcast("rebuild", "bins_hourly", "--lake", lake)


def polars_bins() -> Work:
    from rivals.polars_bins import write_bins

    from lungcast.jobs.lake.store import Lake

    return lambda lake, out: write_bins(*map(Lake.at(lake).snapshot().paths, ("encounters", "events")), out)


def spark_load() -> Work:
    from rivals.spark_sql import load

    spark = _spark()
    return lambda source, out: load(spark, source, out)


def spark_bins() -> Work:
    from rivals.spark_sql import write_bins

    spark = _spark()
    return lambda lake, out: write_bins(spark, lake / "tables", out)


def clifpy_hourly() -> Work:
    from rivals.clifpy_hourly import write_hourly

    return write_hourly


def _lungcast(*arguments: object) -> None:
    from lungcast.cli.main import run
    from lungcast.schemas import expectations

    # A second run on the same data would otherwise find every gate's verdict remembered.
    expectations._answers.clear()
    if status := run(list(map(str, arguments))):
        sys.exit(status)


def _spark():  # noqa: ANN202
    from delta_spark import delta_properties
    from pyspark.sql import SparkSession

    cores = len(os.sched_getaffinity(0))
    properties = delta_properties() | {
        "spark.master": f"local[{cores}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "10g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        # By default, medians are computed by sorting as soon as there are 128 groups.
        "spark.sql.objectHashAggregate.sortBased.fallbackThreshold": "2000000",
        "spark.sql.shuffle.partitions": str(4 * cores),
    }
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    return SparkSession.builder.config(map=properties).getOrCreate()


if __name__ == "__main__":
    name, source, out, *arguments = sys.argv[1:]
    work, spans = globals()[name](*arguments), []
    while len(spans) < 2 and not any(end - start > LONG_SECONDS for start, end in spans):
        shutil.rmtree(out, ignore_errors=True)
        start = time.time()
        work(Path(source), Path(out))
        spans.append((start, time.time()))
    Path(f"{out}.json").write_text(json.dumps(spans))
