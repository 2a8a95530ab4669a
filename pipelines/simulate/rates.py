"""The figures by which a simulation is compared with the papers."""

import polars as pl


def rates(truth: pl.DataFrame) -> dict[str, float]:
    ards, died, operated = pl.col("ards"), pl.col("died"), pl.col("reason") == "cardiac_surgery"
    early = (pl.col("ards_diagnosis") < pl.col("algotime")).filter(ards)

    def hours_to(event: str, since: str = "admission") -> pl.Expr:
        return (pl.col(event) - pl.col(since)).dt.total_minutes() / 60

    in_icu = pl.col("icu_admission").is_not_null()
    intubated_later = (hours_to("intubation", "icu_admission") > 4).fill_null(False)
    figures = {
        "ards": ards,
        "death_with_ards": died.filter(ards),
        "death_without_ards": died.filter(~ards),
        "diagnosed_before_algotime": early,
        "has_algotime": pl.col("algotime").is_not_null(),
        "hours_to_algotime": hours_to("algotime"),
        "hours_to_diagnosis": hours_to("ards_diagnosis"),
        "hours_in_hospital": hours_to("discharge"),
        "icu": in_icu,
        "intubated_after_icu_hour_4": intubated_later.filter(in_icu),
        "sepsis": pl.col("sepsis_onset").is_not_null(),
        "covid": pl.col("covid"),
        "cardiac_surgery": operated,
        "ards_with_cardiac_surgery": ards.filter(operated),
        "open": pl.col("open"),
    }
    return truth.select(figure.mean().alias(name) for name, figure in figures.items()).row(0, named=True)
