"""Parsing and formatting of km addresses in railway notations."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from rail_gis.errors import InputError
from rail_gis.io import limits

Unit = Literal["km", "m", "miles", "miles.chains", "miles.yards", "db"]
"""The unit of a plain number. `db` is Deutsche Bahn's nine-digit integer."""

Notation = Literal["12.345", "12,3 + 45", "12+345", "7m 54ch", "7m 1181yd"]
"""How a route writes its addresses, by example."""

MILE_KM = 1.609344
HECTOMETRE_KM = 0.1
_SUBUNITS_PER_MILE = {"ch": 80, "yd": 1760}
_NUMBER = r"\d+(?:\.\d*)?"
_NUMBER_ONLY = re.compile(rf"[-+]?(?:{_NUMBER}|\.\d+)(?:e[-+]?\d{{1,2}})?")
_PLUS = re.compile(rf"(-?\d+(\.\d)?) ?\+ ?(-?{_NUMBER}) ?m?")
_MINUS = re.compile(r"(\d{3})-(\d{3})")  # SNCF writes 000-250 for 250 m before km 0
_MILES = re.compile(rf"(-?)(\d+) ?(?:m|mi|miles?)\.? ?({_NUMBER}) ?(?:(c|ch|chains?)|y|yds?|yards?)\.?")
_DECIMAL_MILES = re.compile(rf"mi: ?(-?{_NUMBER})|(-?{_NUMBER}) ?(?:mi|miles?)")
_KM = re.compile(r"^(?:km|pk)[ .:]*(?=[-\d])| ?km$")


@dataclass(frozen=True)
class Address:
    """A parsed chainage value, with the notation that it was written in."""

    km: float
    notation: Notation = "12.345"
    post_km: float = math.nan  # the part before the plus sign

    @property
    def in_overlength(self) -> bool:
        """Whether the metres run past the next post, as in `1,6 + 400`."""
        return self.km > self.next_post_km - 1e-9

    @property
    def next_post_km(self) -> float:
        """The km of the post after `post_km`; NaN for an address without a plus sign."""
        return self.post_km + get_post_spacing_km(self.notation)

    @property
    def sort_km(self) -> float:
        """A value that rises along the route even in an over-length: 1,6 + 1900 sorts before 1,7 + 0."""
        if not self.in_overlength:
            return self.km
        return self.next_post_km - 0.001 + (self.km - self.next_post_km) * 1e-5

    def __str__(self) -> str:
        return format_address(self.km, self.notation, self.post_km if self.in_overlength else math.nan)


def get_post_spacing_km(notation: Notation) -> float:
    """Return the spacing of the posts from which `notation` counts metres."""
    return 1.0 if notation == "12+345" else HECTOMETRE_KM


def parse_address(value: str | float, unit: Unit | None = "km") -> Address:
    """Parse `value` in any notation. A plain number is in `unit`.

    Raises:
        InputError: If `value` is no address, or is a plain number and `unit` is None.
    """
    text = " ".join(str(value).lower().replace(",", ".").replace("\N{MINUS SIGN}", "-").split())
    text, named_km = _KM.subn("", text)
    if len(text) > limits.KM_CHARACTERS:
        raise InputError(f"'{text[: limits.KM_CHARACTERS]}...' is too long for a km address")
    if _NUMBER_ONLY.fullmatch(text):
        return _convert_number(float(text), "km" if named_km else unit)
    if match := _PLUS.fullmatch(text):
        post_km, metres = float(match[1]), float(match[3])
        if not match[2] and match[1].startswith("-"):
            km = post_km - abs(metres) / 1000  # -0+250 is 250 m before zero
            return Address(km, "12+345", math.floor(km))
        return Address(post_km + metres / 1000, "12,3 + 45" if match[2] else "12+345", post_km)
    if match := _MINUS.fullmatch(text):
        return Address(int(match[1]) - int(match[2]) / 1000, "12+345")
    if match := _MILES.fullmatch(text):
        return _convert_miles(bool(match[1]), int(match[2]), float(match[3]), "ch" if match[4] else "yd")
    if match := _DECIMAL_MILES.fullmatch(text):
        return _convert_number(float(match[1] or match[2]), "miles")
    raise InputError(
        f"'{value!s:.80}' is not a km address. Write it like 12.345, 12,3 + 45, 12+345, 7m 54ch or 7m 1181yd"
    )


def format_address(km: float, notation: Notation, overlength_km: float = math.nan) -> str:
    """Write `km` to the metre, chain or yard. In an over-length, metres count on from `overlength_km`."""
    metres = round(km * 1000)
    sign = "-" if metres < 0 else ""
    if not math.isnan(overlength_km):
        beyond = metres - round(overlength_km * 1000)
        if (
            notation == "12+345"
            and overlength_km >= 0
            and beyond >= 1000
            and round(overlength_km * 10) % 10 == 0
        ):
            return f"{overlength_km:.0f}+{beyond}"
        return f"{overlength_km:.1f} + {beyond}".replace(".", ",")
    if notation == "12,3 + 45":
        hectometres, rest = divmod(abs(metres), 100)
        return f"{sign}{hectometres // 10},{hectometres % 10} + {sign if rest else ''}{rest}"
    if notation in ("12.345", "12+345"):
        return f"{sign}{abs(metres) // 1000}{notation[2]}{abs(metres) % 1000:03d}"
    subunit = notation[-2:]
    miles, rest = divmod(round(abs(km) / MILE_KM * _SUBUNITS_PER_MILE[subunit]), _SUBUNITS_PER_MILE[subunit])
    return f"{sign}{miles}m {rest:02d}{subunit}"


def get_default_unit(notation: Notation) -> Unit | None:
    """Return the unit of a plain number, or None for miles, whose decimals may be chains or yards."""
    return None if notation in ("7m 54ch", "7m 1181yd") else "km"


def _convert_number(number: float, unit: Unit | None) -> Address:
    if unit is None:
        raise InputError(
            f"{number:g} is ambiguous on a route in miles: its decimals may be chains, yards or a fraction. "
            "Write it like 7m 54ch, 7m 1181yd or 7.67 mi, or give the unit"
        )
    if unit in ("km", "m"):
        return Address(number if unit == "km" else number / 1000)
    if unit == "miles":
        return Address(number * MILE_KM, "7m 54ch")
    if unit == "db":
        code = round(number) - 100_000_000
        hectometres, metres = divmod(code if code >= 0 else -code - 1, 10_000)
        sign = 1 if code >= 0 else -1
        return Address(sign * (hectometres / 10 + metres / 1000), "12,3 + 45", sign * hectometres / 10)
    miles, decimals = divmod(abs(number), 1)
    subunit, digits = ("ch", 2) if unit == "miles.chains" else ("yd", 4)
    return _convert_miles(number < 0, miles, round(decimals * 10**digits, 4), subunit)


def _convert_miles(negative: bool, miles: float, subunit_count: float, subunit: str) -> Address:
    if subunit_count >= _SUBUNITS_PER_MILE[subunit]:
        raise InputError(
            f"{miles:g}m {subunit_count:g}{subunit} is no address: "
            f"a mile has {_SUBUNITS_PER_MILE[subunit]}{subunit}"
        )
    km = (miles + subunit_count / _SUBUNITS_PER_MILE[subunit]) * MILE_KM
    return Address(-km if negative else km, "7m 54ch" if subunit == "ch" else "7m 1181yd")
