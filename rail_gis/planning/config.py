"""Schema and validation of the rules file, which holds a plan's limits and prices."""

import difflib
import re
import tomllib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rail_gis.errors import InputError
from rail_gis.io.config import lowercase_keys, parse_toml, read_text
from rail_gis.rolling_marks.catalogue import load_catalogue

EXAMPLE_RULES_PATH = Path(__file__).with_name("rules.toml")
_PRICES_SECTION = "prices"
_OPTIONAL_PRICES = ("renewal", "possession")  # a file that omits them has no such cost
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}\.\d{3}")

_Choice = TypeVar("_Choice")
Keyword = Annotated[
    _Choice, BeforeValidator(lambda v: "_".join(v.lower().split()) if isinstance(v, str) else v)
]
Name = Annotated[str, Field(min_length=1, max_length=40)]
Years = Annotated[int, Field(ge=1, le=200)]
Price = Annotated[float, Field(ge=0, le=1e12)]
# The lower bounds catch kilometres given for metres.
Metres = Annotated[float, Field(ge=10, le=100_000)]


class _RulesSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, allow_inf_nan=False)


class ServiceLife(_RulesSection):
    grade: Name | None = None
    profile: Name | None = None
    years: Years
    tonnage_mgt: Annotated[float, Field(ge=1, le=10_000)] | None = None

    @property
    def key(self) -> tuple[str | None, str | None]:
        return normalize_grade(self.grade), normalize_profile(self.profile)


class RailRules(_RulesSection):
    horizon_years: Annotated[int, Field(ge=1, le=50)]
    service_life: list[ServiceLife]

    @model_validator(mode="after")
    def _check_service_life_rows(self) -> Self:
        keys = [life.key for life in self.service_life]
        if (None, None) not in keys:
            raise ValueError("service_life needs a row for any other rail, such as { years = 40 }")
        for index, key in enumerate(keys):
            if key in keys[:index]:
                raise ValueError(
                    f"rows {keys.index(key) + 1} and {index + 1} of service_life are for the same rail"
                )
        return self

    def get_service_life(self, grade: str | None, profile: str | None) -> ServiceLife:
        """Return the most specific row that matches. A match of `grade` ranks above one of `profile`."""
        lives = self._lives_by_key
        keys = ((g, p) for g in (normalize_grade(grade), None) for p in (normalize_profile(profile), None))
        return next(lives[key] for key in keys if key in lives)

    @cached_property
    def _lives_by_key(self) -> dict[tuple[str | None, str | None], ServiceLife]:
        return {life.key: life for life in self.service_life}


class WearRules(_RulesSection):
    vertical_mm: Annotated[float, Field(ge=1, le=40)]
    side_mm: Annotated[float, Field(ge=1, le=40)]


class DefectRules(_RulesSection):
    per_km: Annotated[int, Field(ge=2)]
    inspect_depth_mm: Annotated[float, Field(gt=0)]


class CurveRules(_RulesSection):
    radius_m: Annotated[float, Field(ge=10, le=3000)]
    soft_grades: list[Name]
    years: Years


class PlugRules(_RulesSection):
    count: Annotated[int, Field(ge=2)]
    within_m: Metres
    longest_m: Annotated[float, Field(ge=1, le=60)]
    same_batch: Keyword[Literal["verify", "renew", "ignore"]]


class InspectNowRules(_RulesSection):
    sleepers_in_a_row: Annotated[int, Field(ge=1, le=20)]
    faults: list[Keyword[Literal["missing_clip", "missing_nut", "missing_insulation_block"]]]
    missing: list[Keyword[Literal["poles", "insulators"]]]


class SiteRules(_RulesSection):
    gap_m: Annotated[float, Field(ge=0)]
    longest_m: Metres
    bring_forward_years: Annotated[int, Field(ge=0, le=50)]
    possession_m: Metres


class Prices(_RulesSection):
    rail_per_m: Price
    weld: Price
    renewal: Price = 0
    possession: Price = 0
    defect: Price
    fastener: Price
    pole: Price
    insulator: Price


class Rules(_RulesSection):
    currency: Name
    budget: Annotated[float, Field(gt=0)] | None = None
    rail: RailRules
    wear: WearRules
    defects: DefectRules
    curves: CurveRules
    plugs: PlugRules
    inspect_now: InspectNowRules
    sites: SiteRules
    prices: Prices


_CATALOGUE = load_catalogue()


def normalize_grade(name: str | None) -> str | None:
    """Return `name` in upper case without spaces, or None if it is empty."""
    return "".join(name.upper().split()) if name else None


_PROFILES = {normalize_grade(old): new for old, new in _CATALOGUE.entries["profile"].items()}


def normalize_profile(name: str | None) -> str | None:
    """Normalize `name` like a grade, and map an old name such as `UIC 60` to the current one, `60E1`."""
    return _PROFILES.get(normalize_grade(name), normalize_grade(name))


def read_rules_text(path: Path) -> str:
    """Return the text of the rules file at `path`, or raise `InputError` if it is absent or empty."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Plan without --rules to get a rules file to edit.")
    text = read_text(path, "a rules file")
    if not text.strip():
        raise InputError(f"{path} is empty. Enter your rules, or delete it and plan without --rules.")
    return text


def parse_rules(text: str, source: Path | str) -> Rules:
    """Validate a rules file, with the example's values as defaults, except for `_OPTIONAL_PRICES`.

    Args:
        text: The file's TOML.
        source: The file's name, for messages.

    Raises:
        InputError: With every validation error in one message.
    """
    remedy = 'Put text in straight "quotes", and write numbers like 15_000 or 12.5, without a unit'
    try:
        values = _normalize_values(parse_toml(text, source, remedy, _parse_unambiguous_number))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: {error}. {remedy}.") from error
    defaults = tomllib.loads(EXAMPLE_RULES_PATH.read_text("utf-8"))
    for name in _OPTIONAL_PRICES:
        del defaults[_PRICES_SECTION][name]
    for name, example in defaults.items():
        section = values.setdefault(name, example)
        if isinstance(section, dict) and isinstance(example, dict):
            values[name] = example | section
    try:
        return Rules.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{source}: {'; '.join(map(_format_validation_error, error.errors()))}.") from error


def describe_example_values(rules: Rules) -> str | None:
    """Return a sentence that lists the sections and prices of `rules` that equal the example's, or None."""
    example = parse_rules(EXAMPLE_RULES_PATH.read_text("utf-8"), EXAMPLE_RULES_PATH)
    limits = [name for name, part in example if isinstance(part, _RulesSection) and name != _PRICES_SECTION]
    same = [f"[{name}]" for name in limits if getattr(rules, name) == getattr(example, name)]
    prices = [name for name, price in example.prices if getattr(rules.prices, name) == price]
    parts = []
    if same:
        parts.append("the limits" + ("" if len(same) == len(limits) else f" under {', '.join(same)}"))
    if prices:
        parts.append("the prices" + ("" if rules.prices == example.prices else f" for {', '.join(prices)}"))
    return f"T{' and '.join(parts)[1:]} are examples, not this railway's own." if parts else None


def warn_unknown_names(rules: Rules, grades: set[str], profiles: set[str]) -> Iterator[str]:
    """Yield a warning for each name in `rules` that is not in the catalogue, `grades` or `profiles`."""
    known_grades = {
        normalize_grade(name) for name in grades | {sign.grade for sign in _CATALOGUE.signs.values()}
    }
    known_profiles = {*_PROFILES.values(), *map(normalize_profile, profiles)}
    lives = rules.rail.service_life
    for grade in dict.fromkeys([*rules.curves.soft_grades, *(life.grade for life in lives)]):
        if grade and normalize_grade(grade) not in known_grades:
            yield f"The rules name the grade {grade}, which no rail has. Check its spelling."
    for profile in dict.fromkeys(life.profile for life in lives):
        if profile and normalize_profile(profile) not in known_profiles:
            yield f"The rules name the profile {profile}, which no rail has. Check its spelling."


def _parse_unambiguous_number(text: str) -> float:
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        raise ValueError(f"{text} could mean {float(text):g} or {text.replace('.', '')}")
    return float(text)


def _normalize_values(raw: Any) -> Any:
    """Convert keys to lower case. Raise `ValueError` for a boolean or an ambiguous number."""
    if isinstance(raw, bool):
        raise ValueError(f"no rule takes {str(raw).lower()}")
    if isinstance(raw, str) and _AMBIGUOUS_NUMBER.fullmatch(raw):
        return _parse_unambiguous_number(raw)
    if isinstance(raw, list):
        return [_normalize_values(item) for item in raw]
    if not isinstance(raw, dict):
        return raw
    return lowercase_keys({key: _normalize_values(value) for key, value in raw.items()})


def _format_validation_error(error: Any) -> str:
    section, *rest = (f"entry {part + 1}" if isinstance(part, int) else part for part in error["loc"])
    where = " ".join([f"[{section}]", *rest]) if rest else section
    if error["type"] == "missing":
        return f"{where} is missing"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "extra_forbidden":
        return f"{where} is not known{_suggest_key(error['loc'])}"
    expectation = (
        "be a section or a { row }"
        if error["type"] == "model_type"
        else error["msg"].partition(" should ")[2]
    )
    return f"{where} is {error['input']!r:.40}, but should {expectation}"


def _suggest_key(location: tuple[Any, ...]) -> str:
    key_locations = dict.fromkeys(Rules.model_fields, "at the top, above the first [section]")
    for name, field in Rules.model_fields.items():
        key_locations |= dict.fromkeys(getattr(field.annotation, "model_fields", ()), f"under [{name}]")
    if len(location) > 2:
        key_locations = dict.fromkeys(ServiceLife.model_fields, "in a row")
    matches = difflib.get_close_matches(location[-1], key_locations, 1)
    return f" (did you mean {matches[0]}, {key_locations[matches[0]]}?)" if matches else ""
