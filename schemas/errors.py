"""The errors that users are shown."""

import traceback
from pathlib import Path


class LungcastError(Exception):
    """A failure whose message names the cause and the fix. It never holds patient data."""


class UnreadableFileError(LungcastError):
    """A source file that cannot be read at all, or not without guessing. It is held, and other files go on."""


def describe(error: BaseException) -> str:
    """Say what went wrong without patient data, which libraries are apt to quote in their messages."""
    if isinstance(error, LungcastError):
        return str(error)
    if "No space left on device" in str(error):
        return "The disk is full. Free some space and run the command again: nothing was lost."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if frame.filename.startswith(str(Path(__file__).parents[1]))]
    ours = [frame for frame in ours if ".venv" not in frame.filename] or frames
    place = f" at {Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else ""
    return (
        f"Unexpected {type(error).__name__}{place}. Its text may hold patient data, so it is shown only with "
        "LUNGCAST_DEBUG=1."
    )
