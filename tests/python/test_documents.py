"""The examples in the README and in docs/python.md work as printed."""

import re

import pytest
from programs import ROOT

# A block of Python, and the block that follows it at once with what it prints.
EXAMPLE = re.compile(r"```python\n((?:(?!```).)*)```\n\n```text\n(.*?)```", re.DOTALL)


def test_the_readmes_first_example_prints_what_the_readme_shows(script):
    readme = (ROOT / "README.md").read_text()
    source, output = EXAMPLE.match(readme, readme.index("```python")).groups()
    assert "import mxbridge" in source and script(source) == output


@pytest.mark.parametrize(
    ("source", "output"), EXAMPLE.findall((ROOT / "docs/python.md").read_text()), ids=lambda _: ""
)
def test_an_example_of_the_manual_prints_what_the_manual_shows(script, source, output):
    assert script(f"import numpy as np, mxbridge as mx\n{source}") == output
