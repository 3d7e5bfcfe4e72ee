"""Resolution of route and track names as users write them."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.route import Route

_MAX_SUGGESTIONS = 10


def resolve_route(routes: Iterable[Route], route_id: str | None, inventory: Path) -> Route:
    """Return the route that `route_id` names, or the only route if it is None.

    Args:
        routes: The candidates.
        route_id: An ID in any spelling that `match_name` accepts, or None.
        inventory: The file that holds `routes`, for error messages.

    Raises:
        InputError: If no route or more than one route matches.
    """
    routes_by_id = {route.route_id: route for route in routes}
    if route_id is not None:
        if route := routes_by_id.get(match_name(route_id, routes_by_id)):
            return route
        closest = ", ".join(difflib.get_close_matches(route_id, routes_by_id, 5, cutoff=0)) or "none"
        raise InputError(
            f"{inventory} has no route {route_id} (closest: {closest}). Load it with rail-gis route."
        )
    if len(routes_by_id) == 1:
        return next(iter(routes_by_id.values()))
    names = ", ".join(list(routes_by_id)[:_MAX_SUGGESTIONS])
    remedy = f"Choose one with --route: {names}" if names else "Load one with rail-gis route"
    raise InputError(f"{inventory} has {len(routes_by_id) or 'no'} routes. {remedy}.")


def match_name(text: str, names: Iterable[str]) -> str:
    """Return the one of `names` that `text` denotes, or `text` itself if none or several do.

    Letter case is ignored first; then also spaces, leading zeros and a prefix, so `Gleis 01` denotes `1`.
    """
    names = list(names)
    for normalize in (str.casefold, _normalize_name):
        if matches := [name for name in names if normalize(name) == normalize(text)]:
            return matches[0] if len(matches) == 1 else text
    return text


def _normalize_name(name: str) -> str:
    stem = re.sub(r"^(track|gleis|gl|route|line|strecke)\b\W*|\s", "", name.casefold())
    return re.sub(r"^0*(\d+)(?:[.,]0+)?$", r"\1", stem)
