"""The names under which owners record mills, steel grades and profiles."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

from rail_gis.rolling_marks.catalogue import load_catalogue

_OLD_GRADES = {
    "700": {"R200"},
    "900": {"R260", "R260MN"},
    "900A": {"R260"},
    "900B": {"R260MN"},
    "1100": {"R320CR"},
    "1200": {"R350HT"},
}


def normalize_text(text: str) -> str:
    """Return only the ASCII letters, in upper case, and the digits of `text`."""
    ascii_only = unicodedata.normalize("NFKD", text.upper()).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Z\d]", "", ascii_only)


def to_catalogue_name(field: str, text: str) -> str:
    """Return the catalogue's name for `text`, as `60E1` for `UIC 60`; `text` if there is none or several.

    Args:
        field: `mill`, `steel_grade` or `profile`.
        text: The name as an owner writes it.
    """
    names = _load_catalogue_names()[field]
    exact = [name for name in names if normalize_text(name) == normalize_text(text)]
    matches = set(exact or (name for name in names if are_names_equivalent(field, text, name)))
    is_unambiguous = exact or len(_resolve_canonical_names(field, text)) == 1
    return matches.pop() if len(matches) == 1 and is_unambiguous else text


def are_names_equivalent(field: str, registered: str, surveyed: str) -> bool:
    """Return whether two names of a mill, grade or profile can be synonyms, as `UIC 60` and `60E1` are."""
    return registered == surveyed or bool(
        _resolve_canonical_names(field, registered) & _resolve_canonical_names(field, surveyed)
    )


@cache
def _resolve_canonical_names(field: str, text: str) -> set[str]:
    """Return the canonical names that `text` can denote. It may hold two, as `60E1 (UIC 60)` does."""
    names = {normalize_text(name) for name in (text, *re.split(r"[/(),;=]", text))} - {""}
    return {canonical for name in names for canonical in _RESOLVERS[field](name)}


def _resolve_grades(name: str) -> set[str]:
    old = re.sub(r"^(UIC|GRADE|GUTE|R)", "", name)
    return _OLD_GRADES.get(old, {f"R{old}"})


def _resolve_profiles(name: str) -> set[str]:
    profiles = _load_catalogue_aliases()["profile"]
    if weight := re.fullmatch(r"(?:CEN)?(\d\d)(?:KG(?:M)?)?", name):
        return {modern for modern in profiles.values() if modern.startswith(weight[1])}
    return {profiles.get(name) or profiles.get(f"BS{name}", name.removeprefix("CEN"))}  # 113A is BS 113A


def _resolve_mills(name: str) -> set[str]:
    mills = _load_catalogue_aliases()["mill"]
    return {
        mill_name
        for code, mill_name in mills.items()
        if code == name or (len(mill_name) > 3 and mill_name in name)
    } or {name}


@cache
def _load_catalogue_names() -> dict[str, list[str]]:
    catalogue = load_catalogue()
    grades = [sign.grade for sign in catalogue.signs.values()]
    return {"mill": list(catalogue.mills), "steel_grade": grades, "profile": list(catalogue.profiles)}


@cache
def _load_catalogue_aliases() -> dict[str, dict[str, str]]:
    catalogue = load_catalogue()
    return {
        "profile": {
            normalize_text(name): modern
            for modern, old in catalogue.profiles.items()
            for name in (modern, *old)
        },
        "mill": {
            normalize_text(code): normalize_text(mill_name.split(",")[0] or code)
            for code, mill_name in catalogue.mills.items()
        },
    }


_RESOLVERS: dict[str, Callable[[str], set[str]]] = {
    "steel_grade": _resolve_grades,
    "profile": _resolve_profiles,
    "mill": _resolve_mills,
}
