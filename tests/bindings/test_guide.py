"""Every code block of docs/c-api.md is run as a user would run it, with a home directory of its own."""

import itertools
import re
import shutil

import pytest
from programs import ROOT, run

BLOCKS = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", (ROOT / "docs/c-api.md").read_text())
COMPILERS = {"c": ["cc", "-std=c99"], "cpp": ["c++", "-std=c++17"]}
# Each by the name in its first line, with what the next block says that it prints.
PROGRAMS = {
    code.split()[1]: (language, code, output)
    for (language, code), (_, output) in itertools.pairwise(BLOCKS)
    if language in COMPILERS
}
_, APP, APP_OUTPUT = PROGRAMS["app.c"]
INSTALL, LINK = [code for language, code in BLOCKS if language == "sh"]


def test_no_block_is_of_a_kind_that_is_not_run():
    languages = [language for language, _ in BLOCKS]
    assert set(languages) == {*COMPILERS, "cmake", "sh", "text"}
    assert sum(map(languages.count, COMPILERS)) == languages.count("text") == len(PROGRAMS)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def env(home, library_path):
    """Installs as the guide says. A toolchain file saves building the library again."""
    checkout = home / "mxbridge"
    checkout.mkdir()
    for path in ROOT.iterdir():
        if path.name not in ("build", "target"):
            (checkout / path.name).symlink_to(path)
    (home / "prebuilt.cmake").write_text(f'set(MXBRIDGE_PREBUILT "{library_path}" CACHE FILEPATH "")\n')
    env = {"HOME": home, "CMAKE_TOOLCHAIN_FILE": home / "prebuilt.cmake"}
    run("sh", "-ec", INSTALL, cwd=checkout, env=env)
    return env


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_prints_what_the_guide_says(name, home, env, tmp_path):
    language, code, output = PROGRAMS[name]
    (tmp_path / name).write_text(code)
    flags = ["-Wall", "-Wextra", "-Werror", f"-I{home}/.local/include", f"-L{home}/.local/lib"]
    run(*COMPILERS[language], name, *flags, "-ldl" if "dlopen" in code else "-lmxbridge", cwd=tmp_path)
    assert run(tmp_path / "a.out", env={"LD_LIBRARY_PATH": home / ".local/lib"}) == output


def test_the_pkg_config_commands_work(env, tmp_path):
    if not shutil.which("pkg-config"):
        pytest.skip("pkg-config is not installed")
    (tmp_path / "app.c").write_text(APP)
    assert run("sh", "-ec", LINK, cwd=tmp_path, env=env) == APP_OUTPUT


@pytest.mark.parametrize(
    "lines",
    [pytest.param(code, id=code.partition("(")[0]) for language, code in BLOCKS if language == "cmake"],
)
def test_the_cmake_lines_work(lines, home, env, tmp_path):
    (tmp_path / "app.c").write_text(APP)
    (tmp_path / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.22)\nproject(app C)\n{lines}")
    (tmp_path / "mxbridge").symlink_to(home / "mxbridge")
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={home}/.local", cwd=tmp_path, env=env)
    run("cmake", "--build", "build", "--target", "app", cwd=tmp_path)
    assert run(tmp_path / "build/app") == APP_OUTPUT
