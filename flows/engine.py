"""Prefect, set up to be quiet, to send nothing anywhere, and to store nothing about patients.

Import Prefect through this module only: it reads its settings from the environment when it is first imported.
"""

import fcntl
import os
import shutil
import socket
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, ParamSpec, TypeVar, cast

from platformdirs import user_cache_path

from ..jobs import progress
from ..jobs.running import shielded
from ..schemas.errors import RETRY_PAUSES, LungcastError, TransientError

os.environ.update(PREFECT_SERVER_ANALYTICS_ENABLED="false", DO_NOT_TRACK="1")

_CACHE = user_cache_path("lungcast", ensure_exists=True)
_HOME = _CACHE / "prefect"
_DEFAULTS = {
    "PREFECT_HOME": str(_HOME),
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_TO_API_ENABLED": "false",
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
for _name, _value in _DEFAULTS.items():
    os.environ.setdefault(_name, _value)

import prefect  # noqa: E402
from prefect.cache_policies import NO_CACHE  # noqa: E402
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings  # noqa: E402

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def flow(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """A flow. Prefect stores its parameters, so they must be plain values that name no patient."""
    return cast(Any, prefect.flow(name=f"lungcast-{function.__name__}", persist_result=False)(function))


def task(function: Callable[Parameters, Result], *, repeatable: bool = True) -> Callable[Parameters, Result]:
    """A task. Prefect stores the text of what it raises, so that is first cleared of patient data.

    It is tried again after a transient error, unless doing it twice would differ from doing it once.
    """
    retries: dict[str, Any] = {
        "retries": len(RETRY_PAUSES) * repeatable,
        "retry_delay_seconds": list(RETRY_PAUSES),
        "retry_condition_fn": lambda _task, _run, state: isinstance(state.data, TransientError),
    }
    return cast(Any, prefect.task(cache_policy=NO_CACHE, persist_result=False, **retries)(shielded()(function)))


def launch(flow: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
    """Run a flow on the server at $PREFECT_API_URL or, if none is set, on one that lasts as long as this process."""
    if get_current_settings().api.url:
        return flow(*args, **kwargs)
    with temporary_settings({PREFECT_API_URL: _own_server()}):
        return flow(*args, **kwargs)


@cache
def _own_server() -> str:
    """Prefect's own temporary server is a subprocess: slower to start, and left running if this one is killed."""
    with progress.step("start Prefect"), (_CACHE / "prefect.lock").open("a") as lock:
        # Two first runs must not both build the database, and one that was killed may have left half of it.
        fcntl.flock(lock, fcntl.LOCK_EX)
        built = _HOME / f"built-{prefect.__version__}"
        if not built.exists():
            shutil.rmtree(_HOME, ignore_errors=True)
        for home in (_HOME, get_current_settings().home):
            home.mkdir(parents=True, exist_ok=True)
        url = _serve()
        built.touch()
    return url


def _serve() -> str:
    import uvicorn
    from prefect.server.api.server import create_app

    listener = socket.create_server(("127.0.0.1", 0))
    # Otherwise each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True), log_level="critical", ws="auto"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    while not server.started:
        thread.join(0.02)
        if not thread.is_alive():
            raise LungcastError(
                f"Prefect's server did not start. Check that {get_current_settings().home} is writable."
            )
    return f"http://127.0.0.1:{listener.getsockname()[1]}/api"
