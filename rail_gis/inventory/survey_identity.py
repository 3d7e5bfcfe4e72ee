"""Recognizing a stored survey by the content of its images, whatever its settings or directory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from rail_gis.execution.result_cache import compute_fingerprint
from rail_gis.inventory.storage.connection import has_content
from rail_gis.inventory.storage.ddl import SURVEY_DATES
from rail_gis.inventory.transaction import open_transaction
from rail_gis.survey import Survey

SAMPLE_SIZE = 128
_MIN_SHARED_FRACTION = 0.9


@dataclass(frozen=True)
class StoredSurvey:
    """What an inventory records of a survey's origin."""

    survey_id: str
    given_date: date | None  # from the survey's own files, before any correction in the inventory
    source: str
    image_digests: list[str]  # empty if it was stored by format 1 or 2
    routes: list[str]
    tracks: list[str]


def sample_digests(digests: Iterable[str]) -> list[str]:
    """Return the smallest `digests`. Such samples of two sets overlap as the sets do (bottom-k sampling)."""
    return sorted(set(digests))[:SAMPLE_SIZE]


def resolve_survey(
    inventory: Path, survey: Survey, matches_format_2: Callable[[StoredSurvey], bool]
) -> Survey:
    """Give a survey the ID of the stored survey of the same images, so that storing it replaces that one.

    Args:
        inventory: The inventory, which need not exist.
        survey: The new survey. Its `image_digests`, `kind`, `source` and `surveyed_on` must be set.
        matches_format_2: Returns whether a survey without stored digests is of the same images.

    Returns:
        A copy of `survey`. Without a match, its `survey_id` is one that no stored survey has.
    """
    stored_surveys = _read_surveys(inventory, survey.kind)
    matches = [
        stored.survey_id
        for stored in stored_surveys
        if (_has_same_images(stored, survey) if stored.image_digests else matches_format_2(stored))
    ]
    if matches:
        return replace(survey, survey_id=matches[0], duplicate_ids=matches[1:])
    survey_id, used_ids = survey.survey_id, {stored.survey_id for stored in stored_surveys}
    while survey_id in used_ids:  # a survey keeps its ID when images are added to it
        survey_id = compute_fingerprint(survey_id)
    return replace(survey, survey_id=survey_id)


def _has_same_images(stored: StoredSurvey, survey: Survey) -> bool:
    """Compare two samples over the range of digests that both hold completely."""
    samples = [stored.image_digests, sample_digests(survey.image_digests)]
    limit = min((sample[-1] for sample in samples if len(sample) == SAMPLE_SIZE), default=None)
    old, new = ({digest for digest in sample if limit is None or digest <= limit} for sample in samples)
    shared_count = len(old & new)
    if not survey.is_whole_directory:  # one video must not replace a survey of several
        return shared_count > _MIN_SHARED_FRACTION * len(old)
    if (stored.source, stored.given_date) == (survey.source, survey.surveyed_on):
        return 2 * shared_count > min(len(old), len(new))  # a damaged image may have been copied again
    # A short excerpt, processed as a trial, must not replace the whole survey.
    return (old <= new or new <= old) and 2 * shared_count >= len(old) > 0


def _read_surveys(inventory: Path, kind: str) -> list[StoredSurvey]:
    if not has_content(inventory):
        return []
    with open_transaction(inventory, write=False) as tables:
        rows = tables.db.execute(
            f"SELECT survey_id, given, source, image_digests FROM surveys LEFT JOIN {SURVEY_DATES.name} "
            "USING (survey_id) WHERE kind = ? ORDER BY surveys.fid",
            [kind],
        ).fetchall()
        select = "SELECT DISTINCT {0} FROM coverage WHERE survey_id = ? AND {0} NOT NULL"
        return [
            StoredSurvey(
                survey_id,
                date.fromisoformat(given) if given else None,
                source,
                (digests or "").split(),
                *(
                    [] if digests else list(tables.query_column(select.format(name), [survey_id]))
                    for name in ("route", "track")
                ),
            )
            for survey_id, given, source, digests in rows
        ]
