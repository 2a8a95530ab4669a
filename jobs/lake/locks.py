"""Locks between the processes that write to a lake. Each is freed when its holder dies."""

import fcntl
import random
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from ...schemas.errors import LungcastError
from .places import file_system, make_folder, on_disk

LEASE_SECONDS = 60.0
LOST_LOCK = "This run lost its lock on the lake, so nothing more was published. Run it again."

_leases: set["_Lease"] = set()


def lock(path: Path, *, shared: bool, wait: bool) -> AbstractContextManager[None]:
    """Without `wait`, a taken lock raises BlockingIOError."""
    return (_file_lock if on_disk(path) else _bucket_lock)(path, shared, wait)


def check_leases() -> None:
    """Refuse to go on if this process was cut off for so long that another may have taken its locks."""
    if any(lease.lapsed() for lease in list(_leases)):
        raise LungcastError(LOST_LOCK)


@contextmanager
def _file_lock(path: Path, shared: bool, wait: bool) -> Iterator[None]:
    make_folder(path.parent)
    with path.open("a") as file:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield


@contextmanager
def _bucket_lock(path: Path, shared: bool, wait: bool) -> Iterator[None]:
    lease, pause = _Lease(path, shared), 0.05
    while not lease.claim():
        if not wait:
            raise BlockingIOError
        time.sleep(random.uniform(0, pause))
        pause = min(2 * pause, 2)
    renewing = threading.Thread(target=lease.keep, daemon=True)
    renewing.start()
    _leases.add(lease)
    try:
        yield
    finally:
        _leases.discard(lease)
        lease.released.set()
        renewing.join()
        lease.withdraw()


class _Lease:
    """A claim is an empty object that its holder keeps rewriting.

    A claimant writes first and lists second, so of two that race, at least one sees the other and steps back. Ages
    are differences between the store's own times, so no two machines' clocks need agree.
    """

    def __init__(self, folder: Path, shared: bool) -> None:
        self._files, self._folder = file_system(folder)
        self._name = f"{self._folder}/{uuid.uuid4().hex}.{'shared' if shared else 'sole'}"
        self._renewed = 0.0
        self.released = threading.Event()

    def claim(self) -> bool:
        self._renew()
        times = {claim["name"]: claim["LastModified"] for claim in self._files.ls(self._folder, detail=True)}
        now = times.pop(self._name)
        dead = [name for name, written in times.items() if (now - written).total_seconds() > LEASE_SECONDS]
        for name in dead:
            self._files.rm_file(name)
        rivals = [name for name in times.keys() - dead if name.endswith("sole") or self._name.endswith("sole")]
        if rivals:
            self.withdraw()
        return not rivals

    def keep(self) -> None:
        while not self.released.wait(LEASE_SECONDS / 10) and not self.lapsed():
            with suppress(Exception):
                self._renew()

    def lapsed(self) -> bool:
        # The other half of the lease is the time that a commit has to finish in.
        return time.time() - self._renewed > LEASE_SECONDS / 2

    def withdraw(self) -> None:
        self._files.rm_file(self._name)

    def _renew(self) -> None:
        started = time.time()
        self._files.pipe_file(self._name, b"")
        self._renewed = started
