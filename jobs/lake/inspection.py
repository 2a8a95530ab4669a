"""Looking through a lake for damaged files. Libraries that trip over one seldom say which it is."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from ...schemas.errors import UNEXPECTED, DamagedFileError, LungcastError, damaged, describe
from ...schemas.locations import place
from .damage import is_whole_entry, is_whole_parquet, log_entry
from .places import on_disk
from .store import Lake

_READERS = 16


@contextmanager
def naming_damage(lake: Lake, but: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """After an error that nothing explains, blame a damaged file if there is one."""
    try:
        yield
    except but:
        raise
    except Exception as error:
        if (UNEXPECTED in describe(error) or isinstance(error, FileNotFoundError)) and (damage := first_damage(lake)):
            raise damage from None
        raise


def first_damage(lake: Lake) -> LungcastError | None:
    """This reads logs and footers, and no rows. If it fails too, the error that led to it is the one to show."""
    with suppress(Exception), ThreadPoolExecutor(_READERS) as pool:
        try:
            snapshot = lake.snapshot()
            for name, version in snapshot.versions.items():
                if found := damaged_log(lake, name, version):
                    return damaged(found[0])
                paths = [place(path) for path in snapshot.sizes(name)]
                for path, whole in zip(paths, pool.map(is_whole_parquet, paths), strict=True):
                    if not whole:
                        return damaged(path)
        except DamagedFileError as error:
            return error
    return None


def damaged_log(lake: Lake, name: str, version: int | None) -> list[Path]:
    """The damaged or missing files among those that the table is read from, from this version to its latest."""
    table = lake.table_path(name)
    names = [path.name.partition(".") for path in (table / "_delta_log").glob("0*")]
    last = max([version or 0, *(int(number) for number, _, kind in names if kind == "json")])
    version = last if version is None else version
    checkpoints = [int(number) for number, _, kind in names if kind == "checkpoint.parquet"]
    start = max((number for number in checkpoints if number <= version), default=0)
    files = [log_entry(table, number) for number in range(start, last + 1)]
    files += [log_entry(table, number, "checkpoint.parquet") for number in checkpoints if number >= start]
    return [path for path in sorted(files) if not is_whole(lake, path)]


def is_whole(lake: Lake, path: Path) -> bool:
    """Only its spare shows that an entry was cut at the end of a line."""
    if not path.exists():
        return False
    if on_disk(path) and (spare := lake.spare_of(path)).exists() and path.stat().st_size < spare.stat().st_size:
        return False
    return is_whole_entry(path) if path.suffix == ".json" else is_whole_parquet(path)
