"""The catalogue of mills, grade signs, profiles and field orders of rolling marks."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from rail_gis.errors import InputError
from rail_gis.io.config import describe_first_error, lowercase_keys, parse_toml, read_text
from rail_gis.rolling_marks.transcription import join_symbols, split_symbols

USER_FILE = "marks.toml"
FIELDS = ("mill", "sign", "year", "month", "profile")
MONTHS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
FIRST_YEAR = 1850
_BUILT_IN_SLOTS = {field: field for field in FIELDS} | {
    "grade": "sign",
    "full_year": "year",
    "month_strokes": "month",
    "month_number": "month",
    "listed_profile": "profile",
}
_BUILT_IN = Path(__file__).with_name("catalogue.toml")

RolledText = Annotated[
    str, StringConstraints(to_upper=True, strip_whitespace=True, min_length=1, max_length=60)
]
GradeLines = Annotated[str, StringConstraints(to_upper=True, pattern=r"(?i)^\[([SL]{1,3}(\+[SL]{1,3})*)?\]$")]


class Grade(BaseModel):
    """The steel grade that a sign denotes. A sign in a user's catalogue is `confirmed` by default."""

    model_config = ConfigDict(extra="forbid")
    grade: Annotated[str, StringConstraints(min_length=1)]
    basis: Literal["sourced", "unverified", "confirmed"] = "confirmed"


class SlotDefinition(BaseModel):
    """A word of a structure, as a list of `entries` or a `pattern`, and the `field` that it gives."""

    model_config = ConfigDict(extra="forbid")
    field: Literal["mill", "sign", "profile"] | None = None
    entries: list[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60)]] = []
    pattern: re.Pattern[str] | None = None


class Catalogue(BaseModel):
    """The contents of one catalogue file, or of several merged ones."""

    model_config = ConfigDict(extra="forbid")
    structures: list[str] = []
    slots: dict[str, SlotDefinition] = {}
    mills: dict[RolledText, str] = {}
    signs: dict[GradeLines, Grade] = {}
    grades: dict[Annotated[str, StringConstraints(min_length=1, max_length=60)], list[RolledText]] = {}
    profiles: dict[RolledText, list[RolledText]] = {}

    @model_validator(mode="before")
    @classmethod
    def _lowercase_keys(cls, data: Any) -> Any:
        return lowercase_keys(data)

    @field_validator("signs", mode="before")
    @classmethod
    def _expand_grade_names(cls, signs: Any) -> Any:
        if not isinstance(signs, dict):
            return signs
        return {sign: {"grade": grade} if isinstance(grade, str) else grade for sign, grade in signs.items()}

    @cached_property
    def field_by_slot(self) -> dict[str, str]:
        """The field that each slot of a structure gives. A slot without a field maps to its own name."""
        return {name: slot.field or name for name, slot in self.slots.items()} | _BUILT_IN_SLOTS

    @cached_property
    def field_orders(self) -> list[str]:
        """`structures`, with each slot replaced by its field."""
        orders = (structure.replace("?", "").split() for structure in self.structures)
        return list(dict.fromkeys(" ".join(map(self.field_by_slot.__getitem__, order)) for order in orders))

    @cached_property
    def entries(self) -> dict[str, dict[str, str]]:
        """For each field, the mapping from rolled text to value."""
        return {
            "mill": {code: code for code in self.mills},
            "sign": {sign: sign for sign in self.signs if split_symbols(sign)},
            "year": {f"{year:02}": f"{year:02}" for year in range(100)},
            "month": {month: month for month in MONTHS},
            "profile": {
                rolled: name for name, aliases in self.profiles.items() for rolled in (name, *aliases)
            },
        }

    @cached_property
    def slot_entries(self) -> dict[str, dict[str, str]]:
        """For each slot of a structure, the mapping from rolled text to value."""
        profiles = self.entries["profile"]
        defined = {
            name: {rolled: profiles.get(rolled.upper(), rolled) for rolled in slot.entries}
            for name, slot in self.slots.items()
        }
        return {
            **defined,
            **self.entries,
            "grade": {rolled: name for name, aliases in self.grades.items() for rolled in (name, *aliases)},
            "full_year": {str(year): str(year) for year in range(FIRST_YEAR, 2100)},
            "month_strokes": {"I" * number: month for number, month in enumerate(MONTHS, 1)},
            "month_number": {
                f"{number:0{width}}": month for number, month in enumerate(MONTHS, 1) for width in (1, 2)
            },
            "listed_profile": profiles,
        }

    @cached_property
    def normalized_entries(self) -> dict[str, dict[str, str]]:
        """For each field, the entries of its slots, with the rolled text normalized and without spaces."""
        by_field: dict[str, dict[str, str]] = {}
        for slot, entries in self.slot_entries.items():
            by_field.setdefault(self.field_by_slot[slot], {}).update(
                {join_symbols(split_symbols(rolled)): value for rolled, value in entries.items()}
            )
        return by_field

    def is_listed(self, field: str, value: str) -> bool:
        """Return whether `value` of `field` is an entry, or matches the pattern of a slot."""
        return (
            value in self.signs
            or value in self.normalized_entries[field].values()
            or any(
                slot.field == field and slot.pattern and slot.pattern.fullmatch(value)
                for slot in self.slots.values()
            )
        )

    def merge_with(self, other: Catalogue) -> Catalogue:
        # Later profiles come last, so they take precedence for an alias that both catalogues list.
        profiles = {name: aliases for name, aliases in self.profiles.items() if name not in other.profiles}
        profiles |= {name: self.profiles.get(name, []) + aliases for name, aliases in other.profiles.items()}
        return Catalogue(
            structures=list(dict.fromkeys(self.structures + other.structures)),
            slots=self.slots | other.slots,
            grades=self.grades | other.grades,
            mills=self.mills | other.mills,
            signs=self.signs | other.signs,
            profiles=profiles,
        )


def load_catalogue(user_files: Iterable[Path] = ()) -> Catalogue:
    """Return the built-in catalogue, extended by each of the TOML `user_files`. Later files take precedence.

    Raises:
        InputError: If a file cannot be read or is not a valid catalogue.
    """
    catalogue = _read_catalogue(_BUILT_IN)
    for path in user_files:
        catalogue = catalogue.merge_with(_read_catalogue(path))
        _validate_structures(catalogue, path)
    return catalogue


def _validate_structures(catalogue: Catalogue, path: Path) -> None:
    for structure in catalogue.structures:
        fields = [catalogue.field_by_slot.get(slot.removesuffix("?")) for slot in structure.split()]
        if not fields or None in fields or len(set(fields)) < len(fields):
            raise InputError(
                f"{path}: the structure {structure!r} may give each field once, and name only these slots: "
                f"{', '.join(sorted(catalogue.field_by_slot))}. Write it as docs/marks.md shows."
            )


def _read_catalogue(path: Path) -> Catalogue:
    data = parse_toml(read_text(path, "a catalogue"), path, 'Put text and signs in straight "quotes"')
    try:
        return Catalogue.model_validate(data)
    except ValidationError as error:
        raise InputError(
            f"{path}: {describe_first_error(error)}. Write it as docs/marks.md shows."
        ) from error
