//! Runs cargo for targets whose standard library must be built from source.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{output, text};
use crate::workspace;

const LIBRARY: &str = "lib/rustlib/src/rust/library";

pub struct Cross {
    pub whittle: PathBuf,
    /// `PATH`, with whittle's folder first.
    path: OsString,
    library: PathBuf,
}

impl Cross {
    pub fn new(whittle: PathBuf) -> Result<Self> {
        let linker = whittle.with_file_name(format!("whittle-cc{}", env::consts::EXE_SUFFIX));
        ensure!(linker.is_file(), "{} is missing; `cargo build --bins` makes it beside whittle", linker.display());
        let usual = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(whittle.parent().map(Path::to_owned).into_iter().chain(env::split_paths(&usual)))?;
        Ok(Self { whittle, path, library: standard_library()? })
    }

    /// `cargo build` in a folder of the workspace, with its output in [`scratch`] under `output`.
    pub fn build(&self, folder: &str, output: &str) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--target-dir"]).arg(scratch().join(output));
        cargo.current_dir(workspace().join(folder)).env("PATH", &self.path).env("RUSTC_BOOTSTRAP", "1");
        // Either would replace the flags that the folder's configuration gives.
        cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
        cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.library);
        cargo
    }
}

pub fn scratch() -> PathBuf {
    workspace().join("target/firmware")
}

/// The toolchain's own source of `core`, or else the copy from conda-forge that `tools/scoreboard` also uses.
fn standard_library() -> Result<PathBuf> {
    let rustc = |argument| text(Command::new("rustc").arg(argument), 0);
    let own = Path::new(rustc("--print=sysroot")?.trim()).join(LIBRARY);
    if own.is_dir() {
        return Ok(own);
    }
    let prefix = env::temp_dir().join("whittle-scoreboard/rust-src");
    if !prefix.join(LIBRARY).is_dir() {
        let package = format!("rust-src={}", rustc("-V")?.split(' ').nth(1).context("rustc gives no version")?);
        let mut install = Command::new("micromamba");
        install.args(["create", "-y", "-c", "conda-forge", "--no-deps", &package, "-p"]).arg(&prefix);
        output(&mut install, 0).context("Rust's source is missing; run `rustup component add rust-src`")?;
    }
    Ok(prefix.join(LIBRARY))
}
