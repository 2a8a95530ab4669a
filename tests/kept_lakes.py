"""The small lake of each format that is kept in tests/upgrade, and the invented hospitals that it holds.

    python tests/kept_lakes.py

builds the archive of the installed Lungcast's format, through its commands alone. Do so before a release that brings a
new format, and never for one that is released.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import tomlkit

from lungcast.jobs.lake.store import FORMAT_VERSION, Lake

FOLDER = Path(__file__).parent / "upgrade"
ARCHIVES = sorted(FOLDER.glob("format-*.tar.xz"))
# The ward's open stays begin here, and the kept lakes have scored them up to LAST_HOUR.
START, LAST_HOUR = datetime(2024, 6, 1, tzinfo=UTC), 8

SETTINGS = """
# A comment, which must outlive every change to this file.
evaluation = { min_events = 2, resamples = 100 }
control.ventilation = { min_auroc = 0.6, new_site_months = 0, live = ["ward"] }
live.ward = { stale_hours = 1e6, tasks = ["ventilation"] }

[ards]
labels = { required = ["heart_rate", "spo2"] }
inputs = { measurements = ["heart_rate", "spo2"], steps = 8 }
network = { layers = 1, units = 4, embedding = 4 }
training = { epochs = 1, ranks = 1 }
trees = { rounds = 2, workers = 1 }
explanations = { attention_stays = 2, shap_stays = 1, shap_orders = 1, cluster_resamples = 3 }

[study]
folds = 2
trees = 20
layers = 1
tuning = false
oversampling = false
unselected = []
explained = 3
selection = { forests = 1, counting_trees = 20, every_count_to = 2 }

[tasks]
mortality.enabled = false
sepsis.enabled = false

[tasks.ventilation]
training = { folds = 1, models = ["lightgbm", "xgboost", "logistic", "quadratic", "ventio", "rox"] }
inputs = { use = ["heart_rate", "spo2", "demographics"], history_of = ["heart_rate"], readings_of = [], counted = [] }
alarms = { silence_hours = 2, sensitivity = 0.9 }
models.lightgbm = { rounds = 20, column_share = 1, row_share = 1, leaf_rows = 10, learning_rate = 0.2 }
models.xgboost = { rounds = 3 }
models.logistic = { kind = "logistic" }
models.quadratic = { components = 3 }
models.ventio = { epochs = 1, ranks = 1, layers = [4], inputs = ["heart_rate", "demographics"] }
"""


def unpack(archive, root):
    """The lake, with its sites' folders beside it. It has no receiver until it is given one."""
    with tarfile.open(archive) as files:
        files.extractall(root, filter="data")
    lake = Lake.at(root / "lake")
    with lake.editing_settings() as settings:
        for name, site in settings["sites"].items():
            site["path"] = str(root / name)
        del settings["live"]["ward"]["receiver"]
    return lake


def send_to(lake, port):
    receiver = tomlkit.inline_table()
    receiver.update(host="127.0.0.1", port=port, tls=False, pause_seconds=0, attempts=1)
    with lake.editing_settings() as settings:
        settings["live"]["ward"]["receiver"] = receiver


def deliver_hours(root, since, until):
    """The ward's files for these hours of its six open stays."""
    encounters, events = _stays("now", 6, START, seed=2)
    due = pl.col("recorded_time").is_between(*(START + timedelta(hours=hour) for hour in (since, until)), "right")
    _write(root / "ward", until, encounters.with_columns(discharge_time=None, died=None), events.filter(due))


def _stays(name, count, start, seed):
    """Everyone has had a bypass. A third have a high pulse and poor oxygenation, and are intubated."""
    draw, encounters, events = np.random.default_rng(seed), [], []
    for number in range(count):
        ill, stay = number % 3 == 0, {"encounter_id": f"{name}{number}"}
        level, gas = draw.normal(85 + 30 * ill, 8), draw.normal(90 if ill else 190, 10)
        notes = [(hour + 0.1, "heart_rate", round(draw.normal(level, 4)), "/min") for hour in range(12)]
        notes += [(0.2, "spo2", 89 if ill else 98, "%"), (0.2, "sbp", 120, "mmHg"), (1, "wbc", 9, "10^9/L")]
        notes += [(-40, "procedure", "CABG", ""), (-37, "bypass_time", round(level), "min")]
        notes += [(-35, "fio2", 0.5, ""), (-35, "pao2", round(gas), "mmHg"), (-35, "peep", 5, "cmH2O")]
        notes += [(-35, "oxygen_device", "BiPAP", ""), (-30, "oxygen_device", "room air", "")]
        notes += [(9 + number % 2, "oxygen_device", "IMV", ""), (11, "diagnosis", "J80", "icd10")] * ill
        for hour, concept, value, unit in notes:
            time = start + timedelta(hours=hour)
            end = time + timedelta(hours=4) if concept == "procedure" else None
            times = {"time": time, "recorded_time": time, "end_time": end}
            events.append(stay | times | {"type": concept, "value": str(value), "unit": unit})
        hours = {"admit_time": -41, "icu_admit_time": 0, "discharge_time": 12}
        stay |= {"patient_id": f"{name}-p{number}", "age": 50 + number % 30, "sex": "FM"[number % 2]}
        encounters.append(stay | {"died": number % 6 == 0} | {k: start + timedelta(hours=h) for k, h in hours.items()})
    return pl.DataFrame(encounters), pl.DataFrame(events, infer_schema_length=None)


def _write(folder, suffix, encounters, events, **options):
    folder.mkdir(exist_ok=True)
    encounters.write_csv(folder / f"encounters-{suffix}.csv", **options)
    events.write_csv(folder / f"events-{suffix}.csv", **options)


def _write_history(root):
    """The home site's times have no offset or recorded time. It has a rejected row, and one that waits."""
    encounters, events = _stays("home", 75, START - timedelta(days=60), seed=0)
    odd = [events.head(1).with_columns(value=pl.lit("9000")), events.head(1).with_columns(encounter_id=pl.lit("none"))]
    events = pl.concat([events, *odd]).drop("recorded_time")
    _write(root / "home", "past", encounters, events, datetime_format="%Y-%m-%d %H:%M:%S")
    _write(root / "ward", "past", *_stays("old", 36, START - timedelta(days=60), seed=1))
    draw = np.random.default_rng(3)
    table = pl.DataFrame({name: draw.normal(size=90).round(2) for name in ("lactate", "albumin", "noise")})
    ill = (pl.col("lactate") - pl.col("albumin") + draw.normal(size=90)) > 0
    table.with_columns(ards=ill.cast(int)).write_csv(root / "table.csv")


def _build(root):
    from receiver import listening, nobody_listening

    def lungcast(*arguments, status=0):
        done = subprocess.run([sys.executable, "-m", "lungcast.cli", *arguments, "--lake", "lake"], cwd=root)
        assert done.returncode == status, arguments

    lake = Lake.at(root / "lake")
    lake.root.mkdir()
    lake.settings_path.write_text(SETTINGS)
    _write_history(root)
    deliver_hours(root, -48, LAST_HOUR - 2)
    # Format 1 took such times for UTC without being told.
    lungcast("backfill", "home", "home", *["--timezone", "UTC"] * (FORMAT_VERSION > 1))
    lungcast("backfill", "ward", "ward")
    lungcast("forget", "home", "home-p74")
    for task in ("ventilation", "ards", "surgery"):
        lungcast("train", task, "--train", "home", "--test", "ward")
    lungcast("study", "table.csv", "--outcome", "ards")
    lungcast("monitor")
    with listening() as server:
        send_to(lake, server.port)
        lungcast("hourly")
    deliver_hours(root, LAST_HOUR - 2, LAST_HOUR)
    with nobody_listening() as port:
        send_to(lake, port)
        lungcast("hourly", status=1)


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _pack(root):
    with tarfile.open(FOLDER / f"format-{FORMAT_VERSION}.tar.xz", "w:xz", preset=9) as archive:
        for path in sorted(root.iterdir()):
            archive.add(path, path.name, filter=_anonymous)


def main():
    # The lake records where it and its sites were, so that place says nothing about this machine.
    root = Path(tempfile.mkdtemp(prefix="hospital-", dir="/tmp"))
    _build(root)
    _pack(root)
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
