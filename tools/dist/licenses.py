"""Writes the licences of the crates that are compiled into a library, from the files that those crates ship.

Usage: licenses.py OUTPUT MANIFEST...
"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

CARGO = os.environ.get("CARGO", "cargo")
LICENSE_FILE = re.compile(r"(LICEN[CS]E|COPYING|COPYRIGHT|NOTICE|UNLICENSE).*", re.IGNORECASE)
RULE = "=" * 100

OPENING = """\
mxbridge is under the Apache License 2.0, in the file LICENSE. Its binaries contain Rust's standard library, which is
copyright the Rust Project Developers and is used under that licence too, and the crates below. Their licence files
follow the list. Where a crate ships none, the list gives its authors, and its licence has the standard text.
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def linked_crates(manifest: Path) -> list[dict[str, Any]]:
    """Cargo's description of each crate whose code ends up in the library. Macros and build scripts leave none."""
    options: list[str | Path] = ["--locked", "--manifest-path", manifest]
    tree = output_of(CARGO, "tree", *options, "--edges=normal,no-proc-macro", "--prefix=none", "--color=never")
    linked = set(re.findall(r"(?m)^(\S+) v(\S+)", tree))
    host = output_of(CARGO, "--version", "--verbose").split("host: ")[1].split()[0]
    packages = json.loads(output_of(CARGO, "metadata", *options, "--format-version=1", f"--filter-platform={host}"))
    return [crate for crate in packages["packages"] if crate["source"] and (crate["name"], crate["version"]) in linked]


def notices(crates: list[dict[str, Any]]) -> str:
    lines, users = [], defaultdict(list)
    for name, crate in sorted({f"{crate['name']} {crate['version']}": crate for crate in crates}.items()):
        directory = Path(crate["manifest_path"]).parent
        files = sorted(path for path in directory.iterdir() if path.is_file() and LICENSE_FILE.fullmatch(path.name))
        if not crate["license"] and not files:
            sys.exit(f"{name} states no licence")
        authors = "" if files else f", copyright {', '.join(crate['authors']) or 'its authors'}"
        lines.append(f"{name}: {crate['license'] or 'see below'}{authors}")
        for file in files:
            users[file.read_text(encoding="utf-8").strip()].append(f"{name} ({file.name})")
    texts = [f"{RULE}\n{', '.join(names)}\n{RULE}\n\n{text}\n" for text, names in users.items()]
    return "\n".join([OPENING, *lines, "", *texts])


if __name__ == "__main__":
    output, *manifests = map(Path, sys.argv[1:])
    output.write_text(notices([crate for path in manifests for crate in linked_crates(path)]), encoding="utf-8")
