"""Each model's card, and each study's TRIPOD+AI checklist (Collins et al., 2024)."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from ...schemas.settings.control import Plan
from ...schemas.tables.evaluation import COHORT_FLOW
from ...schemas.tables.monitoring import MONITORING
from ...schemas.tables.study import STUDY_FEATURES
from .cohort import group_sizes
from .findings import SIDES, Findings
from .parts import Card, Listing, Part, Row, listed, several, written

_WORDS = tomllib.loads(Path(__file__).with_name("tripod.toml").read_text(encoding="utf-8"))
_MACHINERY = {"kind", "inputs", "ranks", "workers", "bfloat16", "stopping_cases"}


def described(found: Findings) -> dict[str, str]:
    """The study in words: those for its kind of task, and over them any for the task itself."""
    words = _WORDS["study"][found.family] | _WORDS["task"].get(found.task, {})
    facts = {"task": found.task, "target": found.target, **(_from_file(found) if found.family == "file" else {})}
    return facts | {key: text.format_map(facts) for key, text in words.items()}


def meaning(found: Findings, target: str) -> str:
    """Of one of the ARDS task's targets."""
    return _WORDS["targets"][target].format_map(found.serving["settings"]["labels"])


def _from_file(found: Findings) -> dict[str, str]:
    task = found.serving["settings"]["task"]
    label, times, alarms = task["label"], task["times"], task["alarms"]
    event = label["event"] or {}
    conditions = [f"{key} {event[key]}" for key in ("above", "below", "matches") if event.get(key) is not None]
    conditions += [f"coded as {listed(event['codes'])}"] if event.get("codes") else []
    what = {"death": "death in hospital", "ventilation": "the first invasive ventilation"}.get(label["kind"])
    what = (
        what
        or f"the {'first' if label['kind'] == 'event' else 'recorded'} {event['concept']} {listed(conditions)}".strip()
    )
    horizon = f"within {label['horizon_hours']:g} hours" if label["horizon_hours"] else "during the stay"
    every = "every hour" if times["every_hours"] == 1 else f"every {times['every_hours']} hours"
    last = f"to hour {times['last_hour']}" if times["last_hour"] else "on"
    when = f"{every} from hour {times['first_hour']} {last}"
    when = f"at hour {times['first_hour']}" if times["last_hour"] == times["first_hour"] else when
    place = "intensive care" if task["cohort"]["icu"] else "the stay"
    rule = f"reaches a sensitivity of {found.settings.evaluation.sensitivity:.0%}"
    if alarms:
        rule = f"catches {alarms['sensitivity']:.0%} of encounters with the label"
        rule = rule if alarms["threshold"] == "sensitivity" else "has the greatest utility"
    return {
        "event": f"{what} {horizon}" if label["kind"] != "recorded" else what,
        "when": f"{when} of {place}",
        "rule": rule,
    }


def cards(found: Findings) -> Iterator[Part]:
    words = described(found)
    for name in found.predicting:
        yield _card(found, found.models[name], words)
    yield _checklist(found, _facts(found, words))


def _card(found: Findings, model: Row, words: Mapping[str, str]) -> Card:
    name, threshold = model["model"], model["thresholds"].get(found.target)
    calibrated = model["calibration"].get(found.target, {}).get("fitted")
    facts = {
        "Kind": _WORDS["kinds"].get(model["kind"], model["kind"]),
        "Inputs": listed(_inputs(found, model), 14 if model["serving"] else 4),
        "Settings": _settings(model["settings"]),
        "Output": ("A calibrated risk" if calibrated else "An uncalibrated score")
        + (", with no threshold" if threshold is None else f", flagged from {threshold:.2g}"),
        **{f"{SIDES[split].capitalize()} AUROC": written(found.auroc(name, split), ".3f") for split in found.splits},
    }
    if model["serving"]:
        facts = {"Predicts": f"{words['outcome']} {words['timing']}", **facts, "Data": _sizes(found)}
        facts |= {"Hospitals": _hospitals(found), "Limits": words["limits"]}
        facts["Use"] = (
            f"{found.stamp + '. ' if found.stamp else ''}For research only. It is no approved medical device."
        )
        facts["Made"] = f"{model['created_time']:%Y-%m-%d} by Lungcast {model['code_version']}, run {model['run_id']}"
    facts["SHA-256"] = model["sha256"][: 64 if model["serving"] else 12]
    return Card(
        f"{name}, version {model['version']}", {key: text for key, text in facts.items() if text}, model["serving"]
    )


def _inputs(found: Findings, model: Row) -> list[str]:
    settings = model["settings"]
    if model["kind"] == "rox":
        return ["spo2", "fio2", "resp_rate"]
    if found.family == "ards":
        return ["age", "sex", *settings["inputs"]["measurements"], "sirs"]
    return list(settings.get("columns") or settings.get("features") or settings.get("weights", ()))


def _settings(settings: Mapping[str, Any]) -> str:
    own = {}
    for section in ("model", "network", "training", "trees", "parameters", "weights"):
        own |= settings.get(section) or {}
    own |= {"oversampled": "1:1"} if settings.get("oversampled") else {}
    shown = ((key, value) for key, value in own.items() if key not in _MACHINERY and value not in (None, []))
    return ", ".join(f"{key} {_setting(value)}" for key, value in shown)


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return " / ".join(map(_setting, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _sizes(found: Findings) -> str:
    sizes, counts = group_sizes(found), found.counts
    return "; ".join(
        f"{SIDES[split]}: {counts(cases + sizes[split, 0])} {found.unit} with {counts(cases)} cases"
        for (split, label), cases in sizes.items()
        if label
    )


def _hospitals(found: Findings) -> str:
    sides = found.serving["split"] if found.family != "table" else {}
    return "; ".join(f"{SIDES[split]}: {listed(sides[split])}" for split in SIDES if sides.get(split))


def _facts(found: Findings, words: Mapping[str, str]) -> dict[str, str]:
    """What the checklist's sentences are filled from. One that is empty leaves its item open."""
    serving, settings, counts = found.serving, found.settings, found.counts
    flow, sites = found[COHORT_FLOW].sort("step"), found.sites.drop_nulls("first")
    sites = sites.clear() if found.family == "table" else sites
    large = sites.filter(sites["encounters"] >= found.smallest)
    results = [f"{written(found.auroc(serving['model'], s), '.3f')} on {SIDES[s]} data" for s in found.splits]
    decisions = found[MONITORING]["decision"].value_counts().sort("decision").rows()
    rule = f"reaches a sensitivity of {settings.evaluation.sensitivity:.0%}"
    return {"rule": rule, **words} | {
        "model": serving["model"],
        "models": listed(found.predicting),
        "results": listed(results),
        "sizes": _sizes(found),
        "hospitals": _hospitals(found),
        "source": f"{found.stamp or 'Routine hospital records'} from {several(sites.height, 'site')}"
        * bool(sites.height),
        "setting": several(int(sites["hospitals"].sum()), "hospital") * bool(sites.height),
        "knowledge": "An input is only what was known by then." * bool(sites.height),
        "dates": f"{min(large['first']):%B %Y} to {max(large['last']):%B %Y}" if large.height else "",
        "exclusions": "; ".join(flow["reason"][1:]) or "nobody" * bool(flow.height),
        "flow": f"{counts(flow['remaining'][-1])} of {counts(flow['remaining'][0])} {found.unit}"
        if flow.height
        else "",
        "inputs": listed([*found[STUDY_FEATURES].filter("candidate")["feature"]] or _inputs(found, serving), 20),
        "intervals": f"{found.intervals} from {settings.evaluation.resamples:,} resamples of patients",
        "by_hospital": _by_hospital(found),
        "floor": f"{settings.control.get(found.task, Plan()).min_auroc:.2f}" * (found.family != "table"),
        "decisions": listed(f"{n:,} {decision}" for decision, n in decisions),
        "code": serving["code_version"],
        "file": serving["path"],
    }


def _by_hospital(found: Findings) -> str:
    own = found.metrics.filter(model=found.serving["model"], metric="auroc", target=found.target)
    own = own.filter(pl.col("subgroup").str.starts_with("hospital="), pl.col("split").is_in(found.splits))
    values = own["value"].drop_nulls()
    return f"{min(values):.2f} to {max(values):.2f} over {len(values)} hospitals" if len(values) > 1 else ""


def _checklist(found: Findings, facts: Mapping[str, str]) -> Listing:
    known, rows = {key: text for key, text in facts.items() if text}, []
    for number, item in _WORDS["items"].items():
        try:
            filled, lacking = item.get("filled", "").format_map(known), item.get("open", "")
        except KeyError:
            filled, lacking = "", item.get("open") or "The lake holds nothing, or too little, to say."
        status = "Open" if not filled else "Partly" if lacking else "Filled"
        rows.append(
            [number, item["topic"], status, f"{filled} To add: {lacking}" if filled and lacking else filled or lacking]
        )
    tally = [sum(row[2] == status for row in rows) for status in ("Filled", "Partly", "Open")]
    return Listing(
        f"TRIPOD+AI checklist for {found.task}",
        "The items of Collins et al. (2024): {} filled from the lake, {} partly, and {} open for the authors. It is a "
        "draft to check, and no claim of compliance.".format(*tally),
        ["Item", "Topic", "Status", "What is known"],
        rows,
        range(4),
    )
