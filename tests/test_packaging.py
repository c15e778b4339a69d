"""Each way of depending on the library works from an outside project."""

import re
import shlex
import shutil

import pytest
from programs import ROOT, run

CONSUMERS = ROOT / "c_tests/consumers"
SONAME = (ROOT / "SONAME").read_text().strip()
VERSION_LINE = re.compile(r'^version = "(.*)"', re.MULTILINE)


def build_and_run(project, directory, *options):
    run("cmake", "-S", CONSUMERS / project, "-B", directory, *options)
    run("cmake", "--build", directory)
    return run(directory / "consumer")


def test_find_package_works_from_a_moved_prefix(installed_prefix, tmp_path):
    version = VERSION_LINE.search((ROOT / "Cargo.toml").read_text())[1]
    options = [f"-DCMAKE_PREFIX_PATH={installed_prefix}", f"-DWANTED_VERSION={version}"]
    assert build_and_run("find_package", tmp_path, *options) == "rank 2\n"
    assert f"{installed_prefix}/lib/{SONAME}" in run("ldd", tmp_path / "consumer")


def test_the_static_library_and_the_stand_ins_have_targets(installed_prefix, tmp_path):
    run("cmake", "-S", CONSUMERS / "components", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={installed_prefix}")
    run("cmake", "--build", tmp_path)
    printed = [run(tmp_path / name) for name in ("static", "mxnet1", "mxnet2")]
    assert printed == ["rank 2\n", "10901\n", "20000\n"]
    assert "libmxbridge" not in run("ldd", tmp_path / "static")


def test_a_new_major_version_changes_what_find_package_accepts_and_no_file_name(library_path, tmp_path):
    source, build, prefix = tmp_path / "source", tmp_path / "build", tmp_path / "prefix"
    source.mkdir()
    for name in ["CMakeLists.txt", "LICENSE", "SONAME", "cmake", "include"]:
        (source / name).symlink_to(ROOT / name)
    (source / "Cargo.toml").write_text(VERSION_LINE.sub('version = "7.1.0"', (ROOT / "Cargo.toml").read_text()))
    options = [
        f"-DMXBRIDGE_PREBUILT={library_path}",
        "-DMXBRIDGE_BUILD_TESTS=OFF",
        "-DMXBRIDGE_BUILD_COMPAT=OFF",
        "-DMXBRIDGE_BUILD_STATIC=OFF",
    ]
    run("cmake", "-S", source, "-B", build, *options)
    run("cmake", "--install", build, "--prefix", prefix)
    installed = {path.name: path.resolve().name for path in prefix.glob("lib/libmxbridge*")}
    assert installed == {"libmxbridge.so": SONAME, SONAME: SONAME}

    def consume(version):
        options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWANTED_VERSION={version}"]
        return build_and_run("find_package", tmp_path / version, *options)

    assert consume("7.0") == "rank 2\n"
    for version in ["6.9", "8"]:
        with pytest.raises(AssertionError, match="compatible"):
            consume(version)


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
    assert len(files) == 4
    for file in files:
        assert str(ROOT) not in file.read_text()
        assert str(installed_prefix.parent) not in file.read_text()
