"""The spot check: a random sample for a reviewer to assess, and the resulting error rates."""

import math
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rail_gis.errors import InputError
from rail_gis.inventory.repository import read_routes_by_id
from rail_gis.inventory.storage.connection import quote_identifier
from rail_gis.inventory.storage.tables import Tables
from rail_gis.inventory.transaction import open_transaction
from rail_gis.progress import Progress, ignore_progress
from rail_gis.review.spot_checks.strata import STRATA, Stratum, group_surveys_by_weights
from rail_gis.schema.audit_layers import SPOT_CHECKS

_Z_95 = 1.959964
_ANSWER_ALIASES = {
    "right": ("right", "correct", "yes", "y", "ok", "true", "richtig", "ja"),
    "wrong": ("wrong", "incorrect", "no", "n", "false", "falsch", "nein"),
    "unsure": ("unsure", "unclear", "?", "unsicher", "unklar"),
}
_ANSWERS = {alias: answer for answer, aliases in _ANSWER_ALIASES.items() for alias in aliases}


@dataclass(frozen=True)
class ErrorRate:
    """The error rate of one model's weights in one stratum.

    Attributes:
        model: The model's name.
        weights: The hash of its weights.
        topic: The stratum's name.
        kind: `finding`, `sound` or `empty`.
        about: What the rate counts.
        in_use: Whether a survey in the inventory was processed with these weights.
        drawn: The sample size.
        answered: The number of answers `right` or `wrong`.
        wrong: The number of answers `wrong`.
        unsure: The number of answers `unsure`, which the rate excludes.
        rate: `wrong / answered`, or None without answers.
        low: The lower bound of the 95 % Wilson interval.
        high: Its upper bound.
        text: A summary sentence.
    """

    model: str
    weights: str
    topic: str
    kind: str
    about: str
    in_use: bool
    drawn: int
    answered: int
    wrong: int
    unsure: int
    rate: float | None
    low: float | None
    high: float | None
    text: str


@dataclass(frozen=True)
class ErrorRates:
    """The error rates of an inventory.

    Attributes:
        rates: One rate for each stratum and weights.
        unchecked: The models whose weights are in use and have no answer.
        open: The number of rows without an answer.
        warnings: One message for each unrecognized answer.
    """

    rates: list[ErrorRate]
    unchecked: list[str]
    open: int
    warnings: list[str]


@dataclass(frozen=True)
class SpotCheckResult(ErrorRates):
    """The result of `spot_check`.

    Attributes:
        inventory: The inventory's path.
        drawn: The number of rows that this call added.
    """

    inventory: str
    drawn: int


def spot_check(
    inventory: Path | str,
    *,
    size: int = 30,
    seed: int = 0,
    draw: bool = True,
    progress: Progress = ignore_progress,
) -> SpotCheckResult:
    """Add a random sample of the models' results to `spot_checks`, and compute the error rates so far.

    Args:
        inventory: The inventory's GeoPackage.
        size: The sample size for each stratum and weights. A larger sample contains the smaller one.
        seed: The random seed. The same seed gives the same sample.
        draw: Whether to sample. Sampling never removes an answer.
        progress: The progress callback.

    Returns:
        The error rates, and the numbers of new and unanswered rows.

    Raises:
        InputError: `size` or `seed` is out of range.
    """
    if size < 1 or not 0 <= seed < 2**63:
        raise InputError(f"--size must be 1 or more and --seed 0 or more, not {size} and {seed}.")
    drawn = _extend_sample(Path(inventory), size, seed, progress) if draw else 0
    with open_transaction(Path(inventory), write=False) as tables:
        return SpotCheckResult(**vars(compute_error_rates(tables)), inventory=str(inventory), drawn=drawn)


def compute_error_rates(tables: Tables) -> ErrorRates:
    """Compute the error rates from the answers in `spot_checks` of the open inventory `tables`."""
    rows = pd.read_sql("SELECT fid, topic, weights, answer FROM spot_checks", tables.db, dtype=object)
    raw_answers = rows["answer"].fillna("").astype(str).str.strip().str.casefold()
    rows["answer"] = raw_answers.map(_ANSWERS)
    in_use = _list_weights_in_use(tables)
    rates = [
        _build_error_rate(stratum, weights, (stratum.name, weights) in in_use, group["answer"])
        for stratum in STRATA
        for weights, group in rows[rows["topic"] == stratum.name].groupby("weights")
    ]
    checked = {(rate.model, rate.weights) for rate in rates if rate.answered}
    models = {stratum.name: stratum.model for stratum in STRATA}
    unchecked = sorted({models[name] for name, weights in in_use if (models[name], weights) not in checked})
    is_unrecognized = rows["answer"].isna() & (raw_answers != "")
    warnings = [
        f"spot_checks, fid {fid}: the answer '{answer[:40]}' is not counted. Write right, wrong or unsure."
        for fid, answer in zip(rows["fid"][is_unrecognized], raw_answers[is_unrecognized], strict=True)
    ]
    return ErrorRates(rates, unchecked, int(rows["answer"].isna().sum()), warnings)


def compute_wilson_interval(wrong: int, answered: int) -> tuple[float, float]:
    """Return the 95 % Wilson score interval of `wrong / answered`, which is valid at 0 and small counts."""
    center = wrong + _Z_95**2 / 2
    half_width = _Z_95 * math.sqrt(wrong * (answered - wrong) / answered + _Z_95**2 / 4)
    scale = answered + _Z_95**2
    return max(0.0, round((center - half_width) / scale, 6)), round((center + half_width) / scale, 6)


def _extend_sample(inventory: Path, size: int, seed: int, progress: Progress) -> int:
    # Imported here, so that reading the rates needs no OpenCV.
    from rail_gis.review.spot_checks.crops import add_crops
    from rail_gis.review.spot_checks.sampling import draw_sample

    with open_transaction(inventory, write=False) as tables:
        sample = _drop_stored_rows(
            tables, draw_sample(tables, read_routes_by_id(tables), size, seed, progress)
        )
        sources = dict(tables.db.execute("SELECT survey_id, source FROM surveys"))
    sample = add_crops(sample, sources, progress)  # no lock is held while images are read
    with open_transaction(inventory, write=True) as tables:
        in_use = _list_weights_in_use(tables)
        user_columns = map(quote_identifier, ["answer", "note", *tables.list_user_columns(SPOT_CHECKS)])
        unanswered_query = (
            f"SELECT fid, topic, weights FROM spot_checks WHERE coalesce({', '.join(user_columns)}) IS NULL"
        )
        outdated_fids = [fid for fid, *key in tables.db.execute(unanswered_query) if tuple(key) not in in_use]
        tables.delete_rows(SPOT_CHECKS, outdated_fids)
        sample = _drop_stored_rows(tables, sample)
        tables.insert_rows(SPOT_CHECKS, sample)
    return len(sample)


def _drop_stored_rows(tables: Tables, sample: pd.DataFrame) -> pd.DataFrame:
    key = ["topic", "weights", "survey_id", "item"]
    stored = set(tables.db.execute(f"SELECT {', '.join(key)} FROM spot_checks"))
    return sample[~pd.MultiIndex.from_frame(sample[key]).isin(stored)]


def _list_weights_in_use(tables: Tables) -> set[tuple[str, str]]:
    return {
        (stratum.name, weights) for stratum in STRATA for weights in group_surveys_by_weights(tables, stratum)
    }


def _build_error_rate(stratum: Stratum, weights: str, in_use: bool, answers: pd.Series) -> ErrorRate:
    right, wrong, inconclusive = (int((answers == answer).sum()) for answer in _ANSWER_ALIASES)
    answered = right + wrong
    rate, low, high = (
        (wrong / answered, *compute_wilson_interval(wrong, answered)) if answered else (None,) * 3
    )
    summary = "not yet checked on this railway"
    if answered:
        summary = f"{wrong} of {answered} checked, {rate:.0%} (95% interval {low:.0%} to {high:.0%})"
    version = weights if in_use else f"{weights}, no longer in use"
    text = f"{stratum.model} ({version}), {stratum.description}: {summary}"
    if inconclusive:
        text += f"; {inconclusive} could not be assessed"
    counts = len(answers), answered, wrong, inconclusive
    return ErrorRate(
        stratum.model,
        weights,
        stratum.name,
        stratum.kind,
        stratum.description,
        in_use,
        *counts,
        rate,
        low,
        high,
        text,
    )
