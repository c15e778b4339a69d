"""Runs other programs from a test."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run(*command, env=None, **options):
    """Returns a command's standard output, or fails with all that it printed. `env` adds variables."""
    command = [str(word) for word in command]
    env = os.environ | {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{' '.join(command)} exited {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def build_c(source, output, library, *options):
    """Compiles a C or C++ file with our headers, and links it to `library` unless that is None."""
    compiler = ["c++", "-std=c++17"] if source.suffix == ".cpp" else ["cc"]
    link = [library, f"-Wl,-rpath,{library.parent}"] if library else []
    run(*compiler, f"-I{ROOT}/include", source, "-o", output, *options, *link)
    return output
