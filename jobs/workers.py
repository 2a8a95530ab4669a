"""The process that Spark forks its Python workers from. With Spark's own, each task costs a further 0.1 to 0.3 s."""

import gc
import sys

_modules_frozen = 0


def collect_rarely() -> None:
    """At the default, a quarter of the time that large libraries take to import goes to the collector."""
    gc.set_threshold(200_000, 50, 100)


def freeze_libraries() -> None:
    """Spark collects garbage after every task, which would walk through all that has been imported."""
    global _modules_frozen
    if len(sys.modules) > _modules_frozen:
        _modules_frozen = len(sys.modules)
        gc.collect()
        gc.freeze()


def _serve() -> None:
    collect_rarely()
    # Spark puts archives of itself first. They hold no bytecode, and their indexes are read anew before every task.
    for archive in [entry for entry in sys.path if entry.endswith((".zip", ".jar"))]:
        sys.path.remove(archive)
        sys.path_importer_cache.pop(archive, None)
    from pyspark import daemon

    gc.freeze()
    daemon.manager()


if __name__ == "__main__":
    _serve()
