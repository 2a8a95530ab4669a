"""A guard on every job: patients' rows must not pass through Spark's driver, which is this process.

Executors are other processes, so nothing here reaches them. Tests may read what they like outside a job.
"""

import inspect
import io
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lungcast import jobs
from lungcast.jobs.lake.run import Run
from lungcast.jobs.models.remote import Kept
from lungcast.jobs.models.tensors import Tensors
from lungcast.schemas.tables import TABLES

IDS = {"encounter_id", "patient_id"}
JOBS = str(Path(jobs.__file__).parent)
# The driver may ask these two for shard numbers and totals. What it collects from them is searched for ids.
_CLOSED = "|".join(
    name for name, table in TABLES.items() if IDS & set(table.schema) and name not in ("encounters", "encounter_files")
)
_PLACES = re.compile(rf"/(tables/({_CLOSED})|files|scratch|tensors)/")


def in_a_job():
    """Commands that only read, such as `predict`, have no run."""
    frame = inspect.currentframe()
    while frame := frame.f_back:
        if frame.f_code.co_filename.startswith(JOBS) and isinstance(frame.f_locals.get("run"), Run):
            return True
    return False


def refuse(what):
    # This is no Exception, so a job that goes on after a failure cannot swallow it.
    pytest.fail(f"Patients' rows on Spark's driver: {what}")


def search(value, where):
    """Look at everything that would travel with the value, closures included."""
    from pyspark import cloudpickle

    class Searcher(cloudpickle.CloudPickler):
        def reducer_override(self, part):
            if isinstance(part, pl.DataFrame | pl.Series):
                if len(part) and IDS & set(pl.DataFrame(part).columns):
                    refuse(f"ids in {where}")
                return int, ()
            if isinstance(part, np.ndarray) and part.dtype.kind == "f" and part.size > 100:
                refuse(f"an array of values in {where}")
            return super().reducer_override(part)

    Searcher(io.BytesIO()).dump(value)


def guard(patch):
    from pyspark import RDD, SparkContext

    def before(owner, name, check):
        plain = getattr(owner, name)

        def checked(*arguments, **options):
            if in_a_job():
                check(*arguments)
            return plain(*arguments, **options)

        patch.setattr(owner, name, checked)

    def reading(source, *_):
        if found := _PLACES.search(str(source)):
            refuse(f"a read of {found[1]}")

    def mapped(rdd, function, plain=RDD.map):
        result = plain(rdd, function)
        if in_a_job():
            search(function, "a task's function")
            collect = result.collect
            result.collect = lambda: search(found := collect(), "a task's result") or found
        return result

    def collected(frame, *arguments, plain=pl.LazyFrame.collect, **options):
        rows = plain(frame, *arguments, **options)
        if isinstance(rows, pl.DataFrame) and IDS & set(rows.columns) and rows.height and in_a_job():
            refuse("ids in a frame")
        return rows

    for name in ("scan_parquet", "read_parquet"):
        before(pl, name, reading)
    for kind in (Kept, Tensors):
        before(kind, "read", lambda held, *_: refuse(f"a read of {type(held).__name__}"))
    before(SparkContext, "parallelize", lambda _, items, *__: search(items, "a task's item"))
    patch.setattr(pl.LazyFrame, "collect", collected)
    patch.setattr(RDD, "map", mapped)
