"""Every code block of the README and the docs works as printed, and every link and test that they name exists.

A page's Python, shell and whole C programs run in order in one directory, and a `text` block right after one is what it
prints, with … for any text. A block whose first line is a comment with a file's name is saved as that file. Other code
that is no whole program must be an excerpt of a file that the suite builds. A line that would install or test the
project from inside its own tests is only checked here: `tests/python/test_install.py` and CI run those.
"""

import os
import re
import shlex
import sys
import textwrap
from collections import namedtuple

import pytest
from generate.output import NOTICE
from programs import ROOT, run

DOCS = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *DOCS]
# tests/bindings/test_guide.py follows this one from its installation on.
RUN_ELSEWHERE = ROOT / "docs/c-api.md"
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
SUFFIXES = {"c": [".c", ".h", ".cpp"], "cpp": [".cpp", ".hpp"], "rust": [".rs"], "go": [".go"]}
END_OF_BLOCK = "\f"

Block = namedtuple("Block", "language code output")


def pages(*excluded):
    chosen = [page for page in PAGES if page not in excluded]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


def sources(*suffixes):
    directories = ["src", "include", "c_tests", "tests", "examples"]
    paths = [path for directory in directories for path in (ROOT / directory).rglob("*") if path.suffix in suffixes]
    return [path.read_text() for path in paths if "target" not in path.relative_to(ROOT).parts]


def unindented(code):
    return "".join(f"{line.strip()}\n" for line in code.splitlines())


def is_set_up(line):
    """Says whether the line installs, builds or tests, having checked what can be without doing that."""
    program, *arguments = shlex.split(line, comments=True) or [""]
    if program == "make":
        run("make", "--dry-run", *arguments, cwd=ROOT, env={"MAKEFLAGS": ""})
    elif program in ("cargo", "pip"):
        run(*(["cargo"] if program == "cargo" else [sys.executable, "-m", "pip"]), *arguments, "--help")
    return program in ("make", "cargo", "pip", "apt", "srun")


def as_python(block):
    """Python source that does what the block says."""
    if file := re.match(r"(?://|/\*|#) (\w+\.(?:c|cpp|py))( \*/)?\n", block.code):
        return f"import pathlib; pathlib.Path({file[1]!r}).write_text({block.code!r})"
    if block.language == "python":
        return block.code
    if block.language == "sh":
        script = "\n".join(line for line in block.code.splitlines() if not is_set_up(line))
    elif block.language == "c" and "main(" in block.code:
        flags = "-Wall -Wextra -Werror $(mxbridge config --cflags --libs)"
        script = f"cat > block.c <<'END'\n{block.code}END\ncc block.c -o block {flags}\n./block"
    else:
        excerpt = unindented(block.code)
        assert any(excerpt in unindented(source) for source in sources(*SUFFIXES[block.language])), block.code
        return ""
    return f"import subprocess; subprocess.run(['bash', '-ec', {script!r}], check=True)"


def add_command(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {line} "$@"\n')
    path.chmod(0o755)


@pages(RUN_ELSEWHERE)
def test_the_code_works_as_printed(page, tmp_path, mxnet1):
    blocks = [Block(m[2], textwrap.dedent(m[3]), m[4]) for m in FENCED.finditer(page.read_text()) if m[2] != "text"]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    add_command(tmp_path / "bin/mxbridge", f"{sys.executable} -m mxbridge")
    steps = [f"{as_python(block)}\nprint(end={END_OF_BLOCK!r})" for block in blocks]
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": ROOT / "build/cuda-sim"}
    env["PYTHONPATH"] = mxnet1.import_path
    printed = run(sys.executable, "-uc", "\n".join(steps), cwd=tmp_path, env=env).split(END_OF_BLOCK)
    for block, output in zip(blocks, printed[:-1], strict=True):
        pattern = ".*" if block.output is None else ".*".join(map(re.escape, block.output.split("…")))
        assert re.fullmatch(pattern, output, re.DOTALL), f"{block.code}\nprinted\n{output}"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pages()
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((docs/[\w/-]+\.md)\)", (ROOT / "README.md").read_text())
    assert {ROOT / path for path in listed} == set(DOCS)


def test_each_reference_page_says_that_it_is_generated():
    openings = {page.read_text().partition("\n")[0] for page in ROOT.glob("docs/reference/*")}
    assert openings == {f"<!-- {NOTICE} -->"}


def test_each_limit_names_tests_that_exist():
    definition = re.compile(r"(?:TEST\w*\(|fn |def )(\w+)")
    defined = {name for source in sources(".c", ".cpp", ".rs", ".py") for name in definition.findall(source)}
    cells = re.findall(r"(?m)^\| .* \| (.*) \|$", (ROOT / "docs/limits.md").read_text())
    names = {name.strip("`") for cell in cells if cell not in ("Test", "---") for name in cell.split(", ")}
    assert names and names - defined == set()


def test_the_traces_name_functions_that_their_files_define():
    rows = re.findall(r"(?m)^\| `([\w/]+\.rs)` \| (`\w+`(?:, `\w+`)*) \|", (ROOT / "docs/architecture.md").read_text())
    assert len(rows) > 10
    for file, names in rows:
        defined = re.findall(r"\bfn (\w+)", (ROOT / "src" / file).read_text())
        assert set(re.findall(r"\w+", names)) <= set(defined), file
