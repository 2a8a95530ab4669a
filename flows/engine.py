"""Prefect, set up to be quiet, to send nothing anywhere, and to store nothing about patients.

Import Prefect through this module only: it reads its settings from the environment when it is first imported.
"""

import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from platformdirs import user_cache_path

os.environ.update(PREFECT_SERVER_ANALYTICS_ENABLED="false", DO_NOT_TRACK="1")

# Without a standing server Prefect starts one for the run, which needs none of a server's background services.
_DEFAULTS = {
    "PREFECT_HOME": str(user_cache_path("lungcast", ensure_exists=True) / "prefect"),
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_TO_API_ENABLED": "false",
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
for _name, _value in _DEFAULTS.items():
    os.environ.setdefault(_name, _value)

import prefect  # noqa: E402
from prefect.cache_policies import NO_CACHE  # noqa: E402

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def flow(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """A flow. Prefect stores its parameters, so they must be plain values that name no patient."""
    return cast(Any, prefect.flow(function, name=f"lungcast-{function.__name__}", persist_result=False))


def task(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """A task. Prefect stores the text of what it raises, so that is first cleared of patient data."""
    from ..jobs.running import shielded

    return cast(Any, prefect.task(shielded()(function), cache_policy=NO_CACHE, persist_result=False))


def launch(flow: Callable[Parameters, Result], *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
    """Run a flow from the command line."""
    return flow(*args, **kwargs)
