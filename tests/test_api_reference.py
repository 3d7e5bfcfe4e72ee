import inspect
import re

import pytest

import rail_gis
from tools import api_reference


def test_api_reference_matches_docstrings():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.render_page(), (
        "Run python -m tools.api_reference"
    )


@pytest.mark.parametrize("name", [name for name in rail_gis.__all__ if name.islower()])
def test_public_function_documents_each_parameter(name):
    function = getattr(rail_gis, name)
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"(?m)^\s+([\w, *]+):", function.__doc__))))
    assert set(inspect.signature(function).parameters) <= documented
