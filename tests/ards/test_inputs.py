from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from lungcast.pipelines.ards.inputs import feature_names, flat_matrix, model_inputs, summary_matrix
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.settings.ards import ArdsSettings, InputSettings
from lungcast.schemas.tables.clinical import BINS_20MIN

START = datetime(2024, 1, 1, tzinfo=UTC)
DEFAULT = InputSettings()


def inputs(values, minutes, settings=DEFAULT, age=70.0, sex="female", bins=100):
    """`values` maps a bin's number to its measurements."""
    rows = [
        {"encounter_id": "a", "end_time": START + timedelta(minutes=20 * (number + 1))} | values.get(number, {})
        for number in range(bins)
    ]
    moment = {"encounter_id": "a", "time": START + timedelta(minutes=minutes), "age": age, "sex": sex}
    moments = pl.DataFrame([moment], schema_overrides={"age": pl.Float64, "sex": pl.String})
    return model_inputs(moments, pl.DataFrame(rows, schema=BINS_20MIN.schema).lazy(), settings)


def measured(examples, step):
    values, masks = examples.padded(64)[0, :, step].reshape(2, -1)
    assert not values[masks == 0].any()
    return {name: value for name, value, mask in zip(feature_names(DEFAULT), values, masks, strict=True) if mask}


STATIC = {"age": 0.5, "male": 0, "female": 1}


def test_the_tensor_is_58_by_64_and_padded_on_the_left():
    examples, _ = inputs({0: {"heart_rate": 120, "ast": 2000}, 2: {"spo2": 90, "wbc": 7.75}, 3: {"spo2": 50}}, 79)
    assert examples.padded(64).shape == (1, 58, 64)
    assert not examples.padded(64)[0, :, :-3].any()
    assert measured(examples, -3) == STATIC | {"heart_rate": (120 - 80) / 20, "ast": 20, "sirs": 1}
    assert measured(examples, -2) == STATIC
    assert measured(examples, -1) == STATIC | {"spo2": (90 - 97.5) / 2.5, "wbc": 0, "sirs": 1}


def test_only_the_last_64_bins_are_kept_but_sirs_remembers_a_day():
    values = {0: {"temperature": 39}, 9: {"spo2": 95}, 10: {"spo2": 100}, 72: {"resp_rate": 24}, 73: {"resp_rate": 24}}
    examples, latest = inputs(values, 74 * 20)
    assert measured(examples, 0) == STATIC | {"spo2": 1}
    assert [measured(examples, step)["sirs"] for step in (-2, -1)] == [(2 - 0.5) / 0.5, (1 - 0.5) / 0.5]
    assert latest.select("temperature", "spo2", "wbc").row(0) == (39, 100, None)


def test_a_stay_with_nothing_known_gets_one_empty_step():
    examples, latest = inputs({}, 480, age=None, sex=None, bins=0)
    assert examples.steps.tolist() == [[0] * 58]
    assert set(latest.row(0)) == {None}


def test_the_matrices_for_trees():
    settings = InputSettings(measurements=["spo2"], steps=4)
    examples, _ = inputs({0: {"spo2": 100}, 1: {"spo2": 90}, 2: {"spo2": 95}}, 80, settings)
    # Each summary is of SpO2 and of SIRS: last, least, greatest, mean and count.
    expected = [0.5, 0, 1, -1, np.nan, -3, np.nan, 1, np.nan, -1, np.nan, 3, 0, 4]
    np.testing.assert_array_equal(summary_matrix(examples, settings), [expected])
    assert flat_matrix(examples, settings).toarray().reshape(10, 4)[[3, 8]].tolist() == [[1, -3, -1, 0], [1, 1, 1, 0]]


@pytest.mark.parametrize("names", [["pulse"], ["diagnosis"], ["fio2"], ["spo2", "spo2"], []])
def test_inputs_that_cannot_be_scaled_are_refused(names):
    with pytest.raises(LungcastError, match="toml, inputs"):
        ArdsSettings.parse({"inputs": {"measurements": names}}, "lungcast.toml")
