//! Has the linker put the functions that requests run side by side.
//!
//! Spread over all of the code, they would keep most of its pages in memory, and a request would wait longer for its
//! instructions. `make link-order` writes their list.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const FUNCTIONS: &str = include_str!("functions.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=link");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" {
        return Ok(());
    }
    let folder = PathBuf::from(variable("OUT_DIR"));
    let script = folder.join("order.ld");
    fs::write(&script, linker_script())?;
    let argument = format!("-T{}", script.display());
    if links_with(&argument, &folder)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

fn linker_script() -> String {
    // A name's hash changes with the compiler and the dependencies. Without it, the name matches a few functions more.
    let without_hash = FUNCTIONS.lines().filter_map(|name| Some(format!("{}17h*", name.rsplit_once("17h")?.0)));
    let mut seen = HashSet::new();
    let patterns = FUNCTIONS.lines().map(str::to_owned).chain(without_hash).filter(|name| seen.insert(name.clone()));
    let sections_of = |name| format!("*(.text.{name} .text.hot.{name} .text.unlikely.{name})\n");
    let sections = String::from_iter(patterns.map(sections_of));
    format!("SECTIONS {{ .text.ordered : {{\n{sections}*(.text.hot.*)\n}} }} INSERT BEFORE .text;\n")
}

/// GNU ld and LLD take such a script. gold and mold do not.
fn links_with(argument: &str, folder: &Path) -> io::Result<bool> {
    let source = folder.join("probe.rs");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).arg("--out-dir").arg(folder).args(["--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}"));
    Ok(rustc.output()?.status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
