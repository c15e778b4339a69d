"""Only src/device/ knows `cust`, so that replacing the crate would change no other module."""

import re

from programs import ROOT

DEVICE = ROOT / "src/device"

# `cust`'s own types, as opposed to ours of the same name, can only be named after an import from it.
IMPORT = re.compile(r"\buse cust::([^;]+);")
# Whatever is plain `pub` might be reached from another module. Anything that names `cust` must be `pub(super)`.
PUBLIC = re.compile(
    r"\bpub use [^;]+|\bpub (?:enum|trait) [^{]+\{.*?^\}|\bpub \w+: [^\n]+|\bpub (?!struct)[^{;]+",
    re.DOTALL | re.MULTILINE,
)


def code(file):
    return re.sub(r"//.*", "", file.read_text())


def test_no_other_module_names_cust():
    others = [file for file in (ROOT / "src").rglob("*.rs") if DEVICE not in file.parents]
    assert others
    assert [file for file in others if re.search(r"\bcust(_\w+)?::", code(file))] == []


def test_no_public_item_has_a_type_from_cust():
    leaks = []
    for file in DEVICE.rglob("*.rs"):
        source = code(file)
        imported = {name for names in IMPORT.findall(source) for name in re.findall(r"\b[A-Z]\w+", names)}
        from_cust = re.compile(
            "|".join([r"\bcust::|\bsys::|\bCU[a-z]\w+", *(rf"(?<!::)\b{name}\b" for name in imported)])
        )
        leaks += [f"{file.name}: {item}" for item in PUBLIC.findall(source) if from_cust.search(item)]
    assert not leaks, "\n".join(leaks)
