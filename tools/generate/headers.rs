//! Generates the C API's header, and fails if the committed one differs. With `MXBRIDGE_WRITE` set, it writes it.

use std::fs;
use std::path::{Path, PathBuf};

use cbindgen::{Builder, Config};
use output::emit;

#[allow(dead_code)]
#[path = "../../src/dtype/table.rs"]
mod dtypes;
mod output;

/// MXNet's default arguments for C++, which cbindgen cannot express: a function's prefix, a parameter and its value.
const DEFAULTS: [(&str, &str, &str); 5] = [
    ("MXEnginePush", "prop_handle", "NULL"),
    ("MXEnginePush", "priority", "0"),
    ("MXEnginePush", "opr_name", "NULL"),
    ("MXEnginePush", "wait", "false"),
    ("MXSymbolGetAtomicSymbolInfo", "return_type", "NULL"),
];

/// Typedefs that MXNet declares as function types. cbindgen can only write them as pointers to functions.
const FUNCTION_TYPES: [&str; 2] = ["MXKVStoreUpdater", "MXKVStoreStrUpdater"];

const PLAIN_POINTERS: [(&str, &str); 4] = [
    (": OutPtr<", ": NonNull<"),
    (": StrPtr", ": *const c_char"),
    (": *mut StrPtr", ": *mut *const c_char"),
    (": *const StrPtr", ": *const *const c_char"),
];

fn generate(sources: &[&Path]) -> String {
    let (config, mut text) = (Config::from_file("cbindgen.toml").unwrap(), Vec::new());
    sources.iter().fold(Builder::new().with_config(config), Builder::with_src).generate().unwrap().write(&mut text);
    String::from_utf8(text).unwrap()
}

/// Copies a source tree with plain pointers in place of the parameter types of `capi/args.rs`, which cbindgen would
/// declare as new C types. It writes a `NonNull<T>` as `T *`.
fn copy_with_plain_pointers(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            copy_with_plain_pointers(&entry.path(), &to.join(entry.file_name()));
        }
    } else if from.extension() == Some("rs".as_ref()) {
        let source = fs::read_to_string(from).unwrap();
        fs::write(to, PLAIN_POINTERS.iter().fold(source, |source, (ours, plain)| source.replace(ours, plain))).unwrap();
    }
}

/// Writes out the enum of dtypes, since cbindgen does not expand the macro that declares it.
fn dtype_enum() -> PathBuf {
    let variants: String =
        dtypes::ROWS.iter().map(|row| format!("{:?} = {},", row.scalar, row.scalar as i32)).collect();
    let about = "The values of a `dtype` argument. Those below 64 are MXNet's own.";
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dtype.rs");
    fs::write(&path, format!("/// {about}\n#[repr(i32)]\npub enum Scalar {{ {variants} }}")).unwrap();
    path
}

/// Adds the default arguments and the symbol to the prototype, if any, with which `declaration` ends.
fn with_macros(declaration: &str) -> String {
    let Some(start) = declaration.rfind("\nMXNET_DLL") else { return declaration.into() };
    let (comment, prototype) = declaration.split_at(start);
    let name = prototype.split_once('(').unwrap().0.rsplit([' ', '*']).next().unwrap();
    let defaults = DEFAULTS.iter().filter(|(function, ..)| prototype.contains(function));
    let prototype = defaults.fold(prototype.to_owned(), |prototype, (_, parameter, value)| {
        [',', ')'].iter().fold(prototype, |prototype, end| {
            prototype.replace(&format!("{parameter}{end}"), &format!("{parameter} DEFAULT({value}){end}"))
        })
    });
    format!("{comment}{}\n    MXBRIDGE_SYMBOL({name});\n", prototype.strip_suffix(";\n").unwrap())
}

fn version_macros() -> String {
    let parts = [
        ("MAJOR", env!("CARGO_PKG_VERSION_MAJOR")),
        ("MINOR", env!("CARGO_PKG_VERSION_MINOR")),
        ("PATCH", env!("CARGO_PKG_VERSION_PATCH")),
        ("STRING", concat!('"', env!("CARGO_PKG_VERSION"), '"')),
    ];
    parts.map(|(part, value)| format!("#define MXBRIDGE_VERSION_{part} {value}")).join("\n")
}

/// Puts `MXBRIDGE_ENUM` in place of the eight lines of conditions with which cbindgen gives an enum its type.
fn with_enum_macro(header: &str) -> String {
    let mut parts = header.split("\nenum ");
    let opening = parts.next().unwrap().to_owned();
    parts.fold(opening, |header, part| {
        let (name, rest) = part.split_once('\n').unwrap();
        let (values, rest) = rest.split_once("{\n").unwrap().1.split_once("};\n").unwrap();
        let rest = rest.split_once("#endif // __cplusplus\n").unwrap().1;
        format!("{header}\nMXBRIDGE_ENUM({name}) {{\n{values}}};\n{rest}")
    })
}

#[test]
fn the_c_api_header_is_current() {
    let sources = Path::new(env!("CARGO_TARGET_TMPDIR")).join("header-sources");
    copy_with_plain_pointers("src".as_ref(), &sources);
    let header: String = generate(&[&sources.join("lib.rs"), &dtype_enum()])
        .replace("@VERSION_MACROS@", &version_macros())
        .split_inclusive(");\n")
        .map(with_macros)
        .collect();
    let header = FUNCTION_TYPES
        .iter()
        .fold(header, |header, name| header.replace(&format!("(*{name})("), &format!("({name})(")));
    emit("include/mxnet/c_api.h", &with_enum_macro(&header));
}
