"""Which library the package uses, what importing it costs, and its command line."""

import re
import shlex
import shutil
import sys

import mxbridge as mx
import pytest
from programs import ROOT, run

MAPPED = 'print(*{line.split()[-1] for line in open("/proc/self/maps") if "libmxbridge.so" in line})'


def test_importing_loads_no_heavy_module(script):
    loaded = script("import sys; old = set(sys.modules); import mxbridge; print(*set(sys.modules) - old)")
    assert not {"numpy", "typing", "re", "pathlib", "mxbridge.cuda"} & set(loaded.split())


def test_a_reduction_over_all_axes_does_not_load_numpy(script):
    assert script("import sys, mxbridge; mxbridge.ones(3).sum(); print('numpy' in sys.modules)") == "False\n"


def test_every_public_name_exists_and_is_listed():
    assert all(hasattr(mx, name) for name in mx.__all__) and set(mx._LAZY) <= set(mx.__all__) <= set(dir(mx))
    assert not hasattr(mx, "missing")


def test_a_library_that_is_already_loaded_wins(script, library_path, tmp_path):
    other = shutil.copy(library_path, tmp_path / "libmxbridge.so")
    printed = script(f"""
        import ctypes
        c, handle = ctypes.CDLL("{other}"), ctypes.c_void_p()
        assert c.MXNDArrayCreate((ctypes.c_uint32 * 1)(3), 1, 1, 0, 0, 0, ctypes.byref(handle)) == 0
        import mxbridge as mx
        assert mx.NDArray.from_handle(handle).shape == (3,)
        {MAPPED}
    """)
    assert printed == f"{other}\n"


@pytest.mark.parametrize(
    ("library", "words"),
    [("/missing.so", "MXBRIDGE_LIBRARY names: /missing.so"), (mx._native.__file__, "lacks MX")],
)
def test_a_wrong_library_is_an_import_error(script, library, words):
    with pytest.raises(AssertionError, match=f"ImportError: .*{words}"):
        script("import mxbridge", env={"MXBRIDGE_LIBRARY": library})


def test_the_extension_links_neither_python_nor_the_library():
    assert not re.search("libpython|libmxbridge", run("readelf", "--dynamic", mx._native.__file__))


def test_without_a_gpu_the_count_is_0_and_its_use_an_error(script):
    printed = script(
        """
        import mxbridge as mx
        blocks = mx.cuda.attach(), mx.cuda.stream(1 << 40)
        for use in lambda: mx.ones(1, mx.gpu()), *(block.__enter__ for block in blocks):
            try:
                use()
            except mx.MXNetError:
                print(mx.cuda.device_count(), end="")
        """,
        env={"LD_LIBRARY_PATH": ROOT / "build/cuda-sim", "CUSIM_DEVICES": 0},
    )
    assert printed == "000"


def command(*arguments):
    return run(sys.executable, "-m", "mxbridge", *arguments)


def test_config_gives_flags_that_build_against_the_library_in_use(library_path, tmp_path):
    flags = shlex.split(command("config", "--cflags", "--libs"))
    run("cc", ROOT / "c_tests/consumers/main.c", "-o", tmp_path / "consumer", *flags)
    assert run(tmp_path / "consumer") == "rank 2\n"
    assert re.search(f"^library +{re.escape(str(library_path))}$", command("config"), re.MULTILINE)


def test_the_command_line_reports_its_version_and_its_errors():
    assert f'version = "{command("--version").split()[1]}"' in (ROOT / "Cargo.toml").read_text()
    with pytest.raises(AssertionError, match=r"exited 1\nmxbridge: .* has no lib/cmake"):
        command("config", "--cmakedir")
