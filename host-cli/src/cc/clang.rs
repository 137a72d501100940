//! Runs clang as the front end, set up so that code written for avr-gcc means the same.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use whittle_core::target::avr::device::{Core, Device};

use super::request::Request;
use crate::build::avr_libc;
use crate::failure::Failure;

/// The versions whose bitcode whittle reads, newest first.
const NAMES: [&str; 5] = ["clang-22", "clang-21", "clang-20", "clang-19", "clang"];

const ALWAYS: [&str; 15] = [
    "--target=avr",
    // Otherwise it finds the host's headers.
    "-nostdlibinc",
    "-fno-rtti",
    "-fno-exceptions",
    // Vectors only hide bytes from the back end.
    "-fno-vectorize",
    "-fno-slp-vectorize",
    "-fomit-frame-pointer",
    // clang ignores this attribute, so data meant for flash would land in RAM and be read from flash.
    "-D__progmem__=__section__(\".progmem.data\")",
    "-D__WITH_AVRLIBC__=1",
    // `ISR` has this attribute, which clang does not know.
    "-Dexternally_visible=__used__",
    // The default of the avr-gcc that Arduino and Debian ship.
    "-fcommon",
    // GCC's own warnings and hints.
    "-Wno-unknown-warning-option",
    "-Wno-unused-command-line-argument",
    "-Wno-ignored-optimization-argument",
    "-Wno-gnu-line-marker",
];

fn program() -> Result<PathBuf, Failure> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = |name| {
        let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
        std::env::split_paths(&path).map(|folder| folder.join(&file)).find(|candidate| candidate.is_file())
    };
    (std::env::var_os("WHITTLE_CLANG").map(PathBuf::from).or_else(|| NAMES.into_iter().find_map(on_path)))
        .ok_or_else(|| Failure::new("C and C++ need clang 19 or newer; install it, or name it in WHITTLE_CLANG"))
}

/// What avr-gcc defines and clang does not.
fn macros(device: &Device) -> Vec<String> {
    let narrow = device.has_8_bit_stack_pointer();
    let flags = [
        ("__AVR_ENHANCED__", device.has_mul()),
        ("__AVR_MEGA__", device.has_jmp()),
        ("__AVR_HAVE_SPH__", !narrow),
        ("__AVR_HAVE_16BIT_SP__", !narrow),
        ("__AVR_HAVE_8BIT_SP__", narrow),
        ("__AVR_SP8__", narrow),
        ("__AVR_HAVE_RAMPZ__", device.has_rampz()),
        ("__AVR_HAVE_RAMPD__", device.has_rampd()),
        ("__AVR_XMEGA__", device.core() != Core::Classic),
    ];
    let mut macros: Vec<_> = flags.iter().filter(|(_, holds)| *holds).map(|(name, _)| format!("-D{name}=1")).collect();
    macros.push(format!("-D__AVR_SFR_OFFSET__={:#x}", device.io_offset()));
    macros.push(format!("-D__AVR_DEVICE_NAME__={}", device.name));
    macros
}

/// The command for one source file, which `action` says what to make of.
pub fn command(
    request: &Request,
    source: &Path,
    language: Option<&str>,
    action: &[OsString],
) -> Result<Command, Failure> {
    let device = request.job.device.unwrap_or_default();
    let mut command = Command::new(program()?);
    command.args(ALWAYS).arg(format!("-mmcu={}", device.name)).args(macros(&device)).args(&request.front_end);
    if let Some(root) = avr_libc().filter(|_| !request.front_end.iter().any(|flag| flag == "-nostdinc")) {
        command.arg("-isystem").arg(root.join("include"));
    }
    command.args(action).args(language.iter().flat_map(|language| ["-x", language])).arg(source);
    if request.is_verbose {
        eprintln!("{command:?}");
    }
    Ok(command)
}

/// Returns what it printed on standard output. Its messages go straight to the user.
pub fn run(mut command: Command, source: &Path) -> Result<Vec<u8>, Failure> {
    let name = command.get_program().to_string_lossy().into_owned();
    match command.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output() {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(_) => Err(Failure::new(format!("cannot compile {}", source.display()))),
        Err(error) => Err(Failure::new(format!("cannot run {name}: {error}"))),
    }
}
