//! `whittle cc` as one word, which is what rustc and make want. It runs the `whittle` beside it.

use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    // A link to this program may lie in another folder, perhaps under the name `avr-gcc`.
    let beside = std::env::current_exe().and_then(|own| own.canonicalize());
    let whittle = beside.unwrap_or_default().with_file_name(format!("whittle{}", std::env::consts::EXE_SUFFIX));
    match Command::new(&whittle).arg("cc").args(std::env::args_os().skip(1)).status() {
        Ok(status) => status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from),
        Err(error) => {
            eprintln!("error: cannot run {}: {error}", whittle.display());
            ExitCode::FAILURE
        }
    }
}
