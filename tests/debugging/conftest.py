import os
import subprocess
import sys
import textwrap

import pytest
from programs import ROOT


@pytest.fixture
def script(tmp_path):
    """Runs source in a new interpreter that has `mx` and pushing.py's names, and returns its standard error."""

    def run_script(source, **env):
        source = "import mxbridge as mx\nfrom debugging.pushing import *\n" + textwrap.dedent(source)
        env = {"PYTHONPATH": f"{os.environ.get('PYTHONPATH', '')}:{ROOT / 'tests'}", **env}
        env = os.environ | {name: str(value) for name, value in env.items()}
        command = [sys.executable, "-c", source]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120, check=False)
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run_script
