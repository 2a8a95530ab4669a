"""Hourly cycles on a lake, from files that arrive to messages that another library receives."""

import shutil
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import tomlkit
from lakes import backfill, read, write
from polars.testing import assert_frame_equal
from receiver import ack, control_id, listening, nobody_listening, validated

from lungcast.flows.engine import launch
from lungcast.flows.live import hourly
from lungcast.jobs.control.commands import roll_back
from lungcast.jobs.control.watching import review
from lungcast.jobs.forgetting import forget, patient_digest
from lungcast.jobs.lake.change import Change
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.live.scoring import score_site
from lungcast.jobs.live.sending import send_site
from lungcast.jobs.load.loading import load_site
from lungcast.jobs.models.scoring import score_task
from lungcast.jobs.models.tasks import Request, train_task
from lungcast.jobs.running import running
from lungcast.pipelines.live.outbox import DIED, QUIET
from lungcast.schemas.concepts import CONCEPTS
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.settings.tasks import merged
from lungcast.schemas.tables import TABLES

TASK, KEY = "ventilation", ["encounter_id", "time"]
# Hour 12 is now, since staleness goes by the wall clock.
ZERO = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=12)
SETTINGS = """
    evaluation = { resamples = 100 }
    load = { shard_events = 16000 }
    control.ventilation = { min_auroc = 0.6, new_site_months = 0, live = ["ward", "home"] }
    live.ward = { stale_hours = 24 }
    [tasks]
    mortality.enabled = false
    sepsis.enabled = false
    [tasks.ventilation]
    training = { folds = 1, models = ["lightgbm"] }
    inputs = { history_of = ["heart_rate"] }
    models.lightgbm = { rounds = 40, column_share = 1, row_share = 1, leaf_rows = 10, learning_rate = 0.1 }
    alarms = { silence_hours = 2, sensitivity = 0.9 }
"""


def at(hour):
    return ZERO + timedelta(hours=hour)


def stays(name, count, start, seed, rise=14):
    """A third have a high pulse and are intubated. Some pulses come late, and some are corrected or retracted."""
    rng, encounters, events = np.random.default_rng(seed), [], []
    for number in range(count):
        first, ill, own = start + number % 5 * 0.2, number % 3 == 0, []
        level = rng.normal(85, 8) + rise * ill
        for hour in np.arange(0.1, 11, 0.5):
            pulse = round(rng.normal(level, 4))
            own.append((f"p{hour}", hour, hour + rng.choice([0, 0, 0, 1.7]), "heart_rate", pulse, "final"))
            if rng.random() < 0.2:
                own.append((f"p{hour}", hour, hour + 2.2, "heart_rate", 70, rng.choice(["corrected", "retracted"])))
        own += [("s", 0, 0, "sbp", 120, "final"), ("w", 1, 2, "wbc", 9, "final")]
        own += [("v", 8.5 + number % 4, 8.5 + number % 4, "oxygen_device", "IMV", "final")] * ill
        for event, hour, known, concept, value, status in own:
            row = {"encounter_id": f"{name}{number}", "event_id": event, "type": concept, "value": str(value)}
            row |= {"time": at(first + hour), "recorded_time": at(first + known), "status": str(status)}
            events.append(row | {"unit": CONCEPTS[concept].unit})
        stay = {"encounter_id": f"{name}{number}", "patient_id": f"{name}^{number}", "age": 60, "sex": "F"}
        end = at(first + (7.5 if number == 1 else 14))
        encounters.append(stay | {"admit_time": at(first), "icu_admit_time": at(first), "discharge_time": end})
    return pl.DataFrame(encounters), pl.DataFrame(events)


def deliver(folder, encounters, events, since, until):
    """What the hospital's feed would have written for these hours."""
    left = pl.when(pl.col("discharge_time") <= at(until)).then("discharge_time")
    write(folder, f"encounters-{until}.csv", encounters.with_columns(left).write_csv())
    new = events.filter(pl.col("recorded_time").is_between(at(since), at(until), "right"))
    write(folder, f"events-{until}.csv", new.write_csv())
    return folder


def configure(lake, **changes):
    settings = tomlkit.parse(lake.settings_path.read_text()).unwrap()
    lake.settings_path.write_text(tomlkit.dumps(merged(settings, changes)))


def point(lake, port, **receiver):
    address = {"host": "127.0.0.1", "port": port, "tls": False, "pause_seconds": 0, "attempts": 1}
    configure(lake, live={"ward": {"receiver": address | receiver}})


def do(lake, *jobs):
    with running(lake, "test") as run:
        for job in jobs:
            job(run, "ward")
    return run.problems


def send(lake, answer=ack, **receiver):
    with listening(answer) as server:
        point(lake, server.port, **receiver)
        return do(lake, send_site), server.received


def live(lake, table):
    return read(lake, table).filter(mode="live").sort(KEY)


def statuses(lake):
    return Counter(read(lake, "outbox")["status"])


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """The ward has passed. It sends at hours 5 and 6, misses 7, and at 8 finds the receiver down."""
    root, past = tmp_path_factory.mktemp("live"), -60 * 24
    lake, now = Lake.at(root / "lake"), stays("now", 12, 0, seed=2, rise=30)
    write(lake.root, "lungcast.toml", SETTINGS)
    assert not backfill(lake, "home", deliver(root / "home", *stays("home", 120, past, seed=0), past - 1, -1))
    deliver(root / "ward", *stays("old", 60, past, seed=1), past - 1, -1)
    assert not backfill(lake, "ward", deliver(root / "ward", *now, -1, 5))
    with running(lake, "train") as run:
        train_task(run, TASK, Request(train=["home"], test=["ward"]))
        assert review(run, TASK, "ward")
    with listening() as server:
        point(lake, server.port)
        assert not launch(hourly, str(lake.root))
        deliver(root / "ward", *now, 5, 6)
        assert not do(lake, load_site, score_site, send_site)
    assert statuses(lake) == {"sent": len(server.received)}
    deliver(root / "ward", *now, 6, 8)
    with nobody_listening() as port:
        point(lake, port)
        (problem,) = do(lake, load_site, score_site, send_site)
    assert "wait in the outbox" in problem
    return lake, now


@pytest.fixture
def waiting(replayed, lake):
    """A copy of the lake, and the ids of its pending messages."""
    shutil.copytree(replayed[0].root, lake.root)
    ids = read(lake, "outbox").filter(status="pending")["control_id"].sort().to_list()
    assert len(ids) > 20
    return ids


def arrive(lake, folder, *rows):
    """Further files, in a folder that no other test sees."""
    configure(lake, sites={"ward": {"path": str(deliver(folder, *rows))}})


def test_hour_by_hour_equals_one_batch(replayed, waiting, lake, folder):
    arrive(lake, folder, *replayed[1], 8, 11)
    assert not do(lake, load_site, score_site)
    said = {table: live(lake, table) for table in ("predictions", "alerts")}
    assert not do(lake, lambda run, _: score_task(run, TASK), score_site)
    for table, rows in said.items():
        batch = read(lake, table).filter(pl.col("time") > ZERO, mode="retrospective", version=2).sort(KEY)
        assert_frame_equal(rows.select(*KEY, "score"), batch.select(*KEY, "score"), check_exact=True)
        assert_frame_equal(live(lake, table), rows)
    assert said["predictions"]["score"].n_unique() > 20
    high = said["predictions"].filter(pl.col("score") >= said["alerts"]["threshold"][0])
    assert high.height > said["alerts"].height > said["alerts"]["encounter_id"].n_unique()
    assert read(lake, "outbox").select(KEY).sort(KEY).equals(said["predictions"].select(KEY))


def test_a_stay_that_has_moved_to_another_shard_is_not_scored_again(waiting, lake):
    with running(lake, "move") as run:
        change = Change(run)
        for name in ("predictions", "alerts"):
            change.replace(TABLES[name], live(lake, name).with_columns(shard=pl.col("shard") + 100), mode="live")
        change.commit()
    before = {name: read(lake, name).height for name in ("predictions", "alerts", "outbox")}
    assert not do(lake, score_site)
    assert {name: read(lake, name).height for name in before} == before


def test_what_waited_arrives_once_and_says_what_the_record_says(waiting, lake):
    problems, received = send(lake)
    assert (problems, sorted(map(control_id, received))) == ([], waiting)
    assert send(lake) == ([], [])
    outbox = read(lake, "outbox")
    assert (
        outbox.filter(pl.col("status") != "sent").select("status", "encounter_id").rows() == [("withheld", "now1")] * 2
    )
    alarm = outbox.filter("alarm", control_id=control_id(next(text for text in received if "|HH|" in text)))
    patient = validated(next(text for text in received if "|HH|" in text)).oru_r01_patient_result.oru_r01_patient
    assert patient.pid.pid_3.cx_1.value == alarm["encounter_id"].item().replace("now", "now\\S\\")
    assert alarm.join(live(lake, "alerts"), on=[*KEY, "score"]).height == 1


def test_refusals_and_silences_lose_nothing_and_block_nothing(waiting, lake):
    busy, faulty, slow, seen = *waiting[:3], Counter()

    def answer(text):
        name = control_id(text)
        seen[name] += 1
        if name == slow and seen[name] == 1:
            time.sleep(1.2)
        refusal = "AE" if name == faulty else "AR" if name == busy and seen[name] == 1 else "AA"
        return ack(text, refusal, "|Unknown patient Jones")

    (problem,), received = send(lake, answer, attempts=3, timeout_seconds=1)
    assert seen == dict.fromkeys(waiting, 1) | {busy: 2, slow: 2}
    assert len(set(received)) == len(waiting)
    assert "1 messages wait" in problem
    assert "Jones" not in problem
    pending = read(lake, "outbox").filter(status="pending")
    assert pending.select("control_id", "attempts", "note").rows() == [(faulty, 1, "AE Unknown patient Jones")]
    assert list(map(control_id, send(lake)[1])) == [faulty]


def test_a_kill_between_sending_and_committing_repeats_the_same_messages(waiting, lake, monkeypatch):
    def killed(_):
        raise KeyboardInterrupt

    with listening() as server, monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        point(lake, server.port)
        patch.setattr(Change, "commit", killed)
        do(lake, send_site)
    assert len(server.received) == len(waiting)
    assert send(lake) == ([], server.received)


def test_stale_scores_stay_home_and_their_alarms_silence_nothing(replayed, waiting, lake, folder):
    configure(lake, live={"ward": {"stale_hours": 3.9}})
    (problem,), received = send(lake)
    assert (received, statuses(lake)["stale"]) == ([], len(waiting))
    assert "went stale" in problem
    arrive(lake, folder, *replayed[1], 8, 9.5)
    do(lake, load_site, score_site)
    alarms = read(lake, "outbox").filter("alarm").sort(KEY)
    gap = pl.col("time").diff().over("encounter_id")
    soon = alarms.with_columns(before=pl.col("status").shift()).filter(gap <= timedelta(hours=2))
    assert soon.select("before", "status").unique().rows() == [("stale", "pending")]


@pytest.mark.parametrize("how", ["plan", "rollback"])
def test_a_site_that_is_silenced_during_a_cycle_sends_no_more(waiting, lake, how):
    def silence(run, site):
        return roll_back(run, TASK, site) if how == "rollback" else configure(lake, control={TASK: {"live": []}})

    with listening() as server:
        point(lake, server.port)
        assert not do(lake, silence, send_site)
    assert not server.connections
    assert set(read(lake, "outbox").filter(pl.col("control_id").is_in(waiting))["status"]) == {"withheld"}


def test_silent_sites_are_scored_and_broken_or_busy_ones_stop_no_other(waiting, lake):
    with listening() as server:
        point(lake, server.port)
        ward = lake.settings().live["ward"].model_dump(exclude_none=True)
        sites = {"gone": {"path": str(lake.root / "nowhere")}, "busy": {"path": str(lake.root)}}
        configure(lake, sites=sites)
        settings = tomlkit.parse(lake.settings_path.read_text()).unwrap()
        settings["live"] = {"gone": {}, "busy": {}, "typo": {}, "home": ward, "ward": ward}
        lake.settings_path.write_text(tomlkit.dumps(settings))
        with lake.lock("live-busy"):
            problems = launch(hourly, str(lake.root))
    assert [problem.split(":")[0] for problem in problems] == ["gone", "busy", "typo"]
    assert "earlier cycle" in problems[1]
    assert sorted(map(control_id, server.received)) == waiting
    # The plan names home too, but it has not passed.
    assert live(lake, "predictions").filter(site="home").height
    assert read(lake, "outbox").filter(site="home").is_empty()


def test_a_quiet_feed_gets_no_new_scores_even_with_an_event_dated_ahead(replayed, waiting, lake, folder):
    before, (encounters, events) = live(lake, "predictions"), replayed[1]
    arrive(lake, folder, encounters, events.head(1).with_columns(event_id=pl.lit("x"), recorded_time=at(60)), 8, 60)
    configure(lake, live={"ward": {"stale_hours": 3}})
    ahead, problem = do(lake, load_site, score_site)
    assert "in the future" in ahead
    assert "no current scores" in problem
    assert_frame_equal(live(lake, "predictions"), before)


def test_nothing_is_sent_of_the_dead_or_where_the_models_input_has_stopped(replayed, waiting, lake, folder, capsys):
    """The model has learnt from the pulse alone. That of now2 stops at hour 8, and its pressure goes on."""
    encounters, events = replayed[1]
    quiet, stay = pl.col("encounter_id") == "now2", pl.col("encounter_id")
    pressure = {"type": pl.lit("sbp"), "unit": pl.lit("mmHg"), "value": pl.lit("120"), "status": pl.lit("final")}
    events = events.with_columns(pl.when(quiet).then(new).otherwise(name).alias(name) for name, new in pressure.items())
    events = events.with_columns(event_id=pl.when(quiet).then(pl.col("event_id") + "b").otherwise("event_id"))
    encounters = encounters.with_columns(died=pl.when(stay == "now4").then(True), recorded_time=at(11))
    before = live(lake, "predictions").filter(stay == "now4")
    arrive(lake, folder, encounters, events, 8, 11)
    configure(lake, live={"ward": {"quiet_hours": 1.5}})
    assert not do(lake, load_site, score_site)
    problems, received = send(lake)
    assert (problems, [text for text in received if "now\\S\\4^" in text]) == ([], [])
    outbox = read(lake, "outbox").sort(KEY)
    assert outbox.filter(stay == "now4", pl.col("control_id").is_in(waiting))["note"].unique().to_list() == [DIED]
    assert_frame_equal(live(lake, "predictions").filter(stay == "now4"), before)
    last = outbox.filter(quiet).row(-1, named=True)
    assert (last["status"], last["note"]) == ("withheld", f"{QUIET}: heart_rate")
    assert last["measured_time"] <= at(8)
    assert outbox.filter(stay == "now5")["status"].unique().to_list() == ["sent"]
    printed = "".join(capsys.readouterr())
    assert all(f"withheld: {reason}" in printed for reason in (QUIET, DIED))


def test_pseudonyms_are_never_sent(waiting, lake):
    configure(lake, sites={"ward": {"pseudonyms": True}})
    assert "pseudonyms" in do(lake, score_site)[0]
    assert send(lake) == ([], [])


def test_a_forgotten_patient_leaves_the_outbox(waiting, lake):
    assert "now3" in read(lake, "outbox").filter(status="pending")["encounter_id"]
    with running(lake, "forget", alone=True) as run:
        forget(run, "ward", patient_digest(lake, "ward", "now^3"))
    stored = pl.read_parquet(lake.table_path("outbox") / "**/*.parquet", hive_partitioning=False)
    assert "now3" not in stored["encounter_id"]
    assert "now3" not in live(lake, "predictions")["encounter_id"]
    assert 0 < len(send(lake)[1]) < len(waiting)


def test_a_lake_without_live_sites_says_how_to_add_one(lake):
    with pytest.raises(LungcastError, match=r"\[live.SITE\]"):
        launch(hourly, str(lake.root))
