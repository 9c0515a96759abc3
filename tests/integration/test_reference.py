"""The generated references are current, and the public interface is documented."""

import inspect
import re
import runpy
from annotationlib import Format
from pathlib import Path

import pytest

import qmaze

DOCS = Path(__file__).parents[2] / "docs"
FUNCTION_NAMES = [name for name in qmaze.__all__ if inspect.isfunction(getattr(qmaze, name))]


@pytest.mark.parametrize("file_name", ["cli.md", "api.md"])
def test_reference_page_matches_generator_output(file_name):
    expected = runpy.run_path(str(DOCS / "make_reference.py"))["PAGES"][file_name]()
    actual = (DOCS / file_name).read_text(encoding="utf-8")
    assert actual == expected, "run python docs/make_reference.py"


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_public_function_documents_every_parameter(name):
    function = getattr(qmaze, name)
    documented = set(re.findall(r"^\s+\**(\w+): ", function.__doc__, re.MULTILINE))
    assert (
        inspect.signature(function, annotation_format=Format.STRING).parameters.keys() <= documented
    )
