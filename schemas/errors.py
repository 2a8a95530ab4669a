"""The errors that users are shown."""

import errno
import re
import traceback
from pathlib import Path

# Seconds before the second and third try of what met a transient error.
RETRY_PAUSES = (1, 10)
UNEXPECTED = "Its text may hold patient data, so it is shown only with LUNGCAST_DEBUG=1."

_PASSING_CODES = {errno.EIO, errno.EBUSY, errno.ESTALE, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}
# s3fs gives this one for a store's own fault, and only Linux has it.
_PASSING_CODES.add(getattr(errno, "EREMOTEIO", errno.EIO))
# Polars and delta-rs say what the system or the store answered only in words, and botocore has classes of its own.
_PASSING_WORDS = re.compile(
    rf"\(os error ({'|'.join(map(str, _PASSING_CODES))})\)|error sending request|operation timed out"
    r"|status code: (429|5\d\d)|Could not connect to the endpoint|Connection was closed|(Read|Connect) timeout on"
)


class LungcastError(Exception):
    """A failure whose message names the cause and the fix. It never holds patient data."""


class UnreadableFileError(LungcastError):
    """A source file that cannot be read at all, or not without guessing. It is held, and other files go on."""


class TransientError(LungcastError):
    """A failure of a disk or the network, which a second try may not meet."""


class DamagedFileError(LungcastError):
    """A file of the lake itself is cut short, damaged or missing."""


def damaged(path: object) -> DamagedFileError:
    return DamagedFileError(
        f"{path} is cut short, damaged or missing. Run `lungcast repair`, which says if it needs a backup."
    )


def is_transient(error: BaseException) -> bool:
    if isinstance(error, LungcastError):
        return isinstance(error, TransientError)
    passing = isinstance(error, ConnectionError | TimeoutError) or getattr(error, "errno", None) in _PASSING_CODES
    return passing or bool(_PASSING_WORDS.search(str(error)))


def cleared(error: BaseException) -> LungcastError:
    """An error that is free of patient data, and still says whether trying again may help."""
    return (TransientError if is_transient(error) else LungcastError)(describe(error))


def describe(error: BaseException) -> str:
    """Say what went wrong without patient data, which libraries are apt to quote in their messages."""
    if isinstance(error, LungcastError):
        return str(error)
    if "No space left on device" in str(error):
        return "The disk is full. Free some space and run the command again: nothing was lost."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if is_transient(error):
        return f"A disk or the network failed ({type(error).__name__}). Run the command again: nothing was lost."
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if frame.filename.startswith(str(Path(__file__).parents[1]))]
    ours = [frame for frame in ours if ".venv" not in frame.filename] or frames
    place = f" at {Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else ""
    return f"Unexpected {type(error).__name__}{place}. {UNEXPECTED}"
