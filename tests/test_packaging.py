"""Each way of depending on the library works from an outside project."""

import shlex
import shutil

import pytest
from programs import ROOT, run

CONSUMERS = ROOT / "c_tests/consumers"


def build_and_run(project, directory, *options):
    run("cmake", "-S", CONSUMERS / project, "-B", directory, *options)
    run("cmake", "--build", directory)
    return run(directory / "consumer")


def test_find_package_works_from_a_moved_prefix(installed_prefix, tmp_path):
    options = [f"-DCMAKE_PREFIX_PATH={installed_prefix}", "-DWANTED_VERSION=0.1"]
    assert build_and_run("find_package", tmp_path, *options) == "rank 2\n"
    assert f"{installed_prefix}/lib/libmxbridge.so.0" in run("ldd", tmp_path / "consumer")


def test_find_package_refuses_another_major_version(installed_prefix, tmp_path):
    with pytest.raises(AssertionError, match="compatible"):
        build_and_run("find_package", tmp_path, f"-DCMAKE_PREFIX_PATH={installed_prefix}", "-DWANTED_VERSION=9")


def test_pkg_config_works_from_a_moved_prefix(installed_prefix, tmp_path):
    if not shutil.which("pkg-config"):
        pytest.skip("pkg-config is not installed")
    search = {"PKG_CONFIG_PATH": installed_prefix / "lib/pkgconfig"}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "mxbridge >= 0.1", env=search))
    run("cc", CONSUMERS / "main.c", "-o", tmp_path / "consumer", *flags)
    assert run(tmp_path / "consumer", env={"LD_LIBRARY_PATH": installed_prefix / "lib"}) == "rank 2\n"


def test_add_subdirectory_builds_with_cargo(library_path, tmp_path):
    # The checkout's target directory saves compiling everything a second time.
    profile = library_path.parent.name.replace("debug", "dev")
    options = [
        f"-DMXBRIDGE_CARGO_TARGET_DIR={library_path.parents[1]}",
        f"-DMXBRIDGE_CARGO_PROFILE={profile}",
    ]
    assert build_and_run("add_subdirectory", tmp_path, *options) == "rank 2\n"
    assert not (tmp_path / "mxbridge/c_tests").exists()


def test_the_package_names_no_path_of_the_build(installed_prefix):
    files = [*installed_prefix.rglob("*.cmake"), *installed_prefix.rglob("*.pc")]
    assert len(files) == 3
    for file in files:
        assert str(ROOT) not in file.read_text()
        assert str(installed_prefix.parent) not in file.read_text()
