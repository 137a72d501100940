//! `whittle cc`: avr-gcc's command line, as a C and C++ compiler and as rustc's linker.
//!
//! clang turns each source into bitcode, and that is what `-c` writes, so the link sees the whole program.

mod bit_fields;
mod clang;
mod request;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use whittle_core::statistics::Statistics;
use whittle_core::target::Emit;
use whittle_core::target::avr::assembly::assemble;
use whittle_core::{pipeline, read};

pub use request::parse_level;

use crate::build::Source;
use crate::failure::Failure;
use crate::files::{Input, gathered, refuse_to_overwrite, write_output};
use request::{Operand, Request, Stage};

#[derive(clap::Args)]
#[command(disable_help_flag = true, disable_version_flag = true)]
pub struct Arguments {
    /// What avr-gcc takes
    #[arg(value_name = "ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

const HELP: &str = "Usage: whittle-cc [avr-gcc's options] FILE...

Compiles C, C++ and assembly, and links them with LLVM IR, objects and archives into AVR firmware.

  -mmcu=PART      The part, such as atmega328p
  -O2, -Os, -O0   Optimise for cycles, for bytes, or as little as possible
  -c, -S, -E      Stop at an object (which holds IR), at assembly, or after the preprocessor
  -o OUT          The output: Intel HEX if it ends in .hex, and otherwise ELF
  -Wl,OPTION      -Map, --section-start, --defsym, -u, -T and --print-memory-usage

WHITTLE_CLANG names the clang to use, and AVR_LIBC the folder with avr-libc's include and lib.";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Language {
    /// C or C++.
    Compiled,
    Assembly,
    PreprocessedAssembly,
}

/// `None` for what goes to the linker as it is.
fn language_of(path: &Path, given: Option<&str>) -> Option<Language> {
    match (given, path.extension().and_then(|extension| extension.to_str())) {
        (Some("assembler"), _) | (None, Some("s")) => Some(Language::Assembly),
        (Some("assembler-with-cpp"), _) | (None, Some("S" | "sx")) => Some(Language::PreprocessedAssembly),
        (Some(_), _) | (None, Some("c" | "i" | "cc" | "cp" | "cpp" | "cxx" | "c++" | "C" | "CPP" | "ii")) => {
            Some(Language::Compiled)
        }
        _ => None,
    }
}

pub fn run(Arguments { arguments }: Arguments) -> Result<ExitCode, Failure> {
    let wants_help = arguments.iter().any(|argument| argument == "--help" || argument == "-h");
    let mut request = Request::parse(if wants_help { Vec::new() } else { arguments })?;
    if let Some(answer) = request.answer.as_deref().or(wants_help.then_some(HELP)) {
        return write_output(Path::new("-"), format!("{answer}\n").as_bytes()).map(|()| ExitCode::SUCCESS);
    }
    let operands = std::mem::take(&mut request.operands);
    let files = operands.iter().filter(|operand| matches!(operand, Operand::File { .. })).count();
    if files == 0 || files > 1 && request.stage != Stage::Link && request.output.is_some() {
        return Err(Failure::usage(if files == 0 {
            "no input files"
        } else {
            "-o names one output, but there are several"
        }));
    }
    for operand in operands {
        if let (Operand::File { path, .. }, Some(output)) = (&operand, &request.output) {
            refuse_to_overwrite(path, output)?;
        }
        let source = match operand {
            Operand::File { path, language, .. } if let Some(kind) = language_of(&path, language.as_deref()) => {
                match translate(&request, &path, language.as_deref(), kind)? {
                    Some(input) => Source::File(input),
                    None => continue,
                }
            }
            Operand::File { path, .. } if request.stage != Stage::Link => {
                return Err(Failure::usage(format!(
                    "{} is not C, C++ or assembly; -x names a language",
                    path.display()
                )));
            }
            Operand::File { path, is_whole: true, .. } => Source::WholeArchive(Input::read(&path)?),
            Operand::File { path, .. } => Source::read(&path)?,
            Operand::Ready(source) => source,
        };
        request.job.sources.push(source);
    }
    if request.stage == Stage::Link {
        let built = request.job.build()?;
        built.write(&request.output.unwrap_or_else(|| "a.out".into()))?;
        if request.prints_usage {
            write_output(Path::new("-"), built.image.summary().as_bytes())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Takes one source as far as `request` asks. Returns it if it goes on to the link, and otherwise writes it.
fn translate(
    request: &Request,
    path: &Path,
    given: Option<&str>,
    language: Language,
) -> Result<Option<Input>, Failure> {
    let beside = |extension| PathBuf::from(path.file_name().unwrap_or_default()).with_extension(extension);
    let output = request.output.clone().unwrap_or_else(|| match request.stage {
        Stage::Preprocess => "-".into(),
        Stage::Assembly => beside("s"),
        Stage::Object | Stage::Link => beside("o"),
    });
    let mut action: Vec<OsString> = match language {
        _ if request.stage == Stage::Preprocess => Vec::new(),
        Language::Compiled => vec!["-c".into(), "-flto".into()],
        Language::Assembly | Language::PreprocessedAssembly => vec!["-E".into()],
    };
    // clang writes to a pipe, so it cannot work out these names itself.
    let has =
        |prefixes: &[&str]| request.front_end.iter().any(|flag| prefixes.iter().any(|prefix| flag.starts_with(prefix)));
    if has(&["-MD", "-MMD"]) && (request.stage != Stage::Preprocess || request.output.is_some()) {
        if !has(&["-MF"]) {
            action.extend(["-MF".into(), output.with_extension("d").into()]);
        }
        if !has(&["-MT", "-MQ"]) {
            action.extend(["-MQ".into(), output.clone().into()]);
        }
    }
    action.extend(["-o".into(), "-".into()]);
    if request.has_unsigned_bit_fields && language == Language::Compiled && request.stage != Stage::Preprocess {
        let preprocess: Vec<_> = action.iter().cloned().chain(["-E".into(), "-w".into()]).collect();
        let source = clang::run(clang::command(request, path, given, &preprocess)?, path)?;
        if let Some(field) = bit_fields::first_affected(&String::from_utf8_lossy(&source), has(&["-funsigned-char"])) {
            let (name, field) = (path.display(), field.escape_debug());
            return Err(Failure::new(format!(
                "{name}: unsupported: -funsigned-bitfields with `{field}`; declare it unsigned"
            )));
        }
    }
    let mut input = match language {
        Language::Assembly => Input::read(path)?,
        _ => Input {
            name: path.display().to_string(),
            bytes: clang::run(clang::command(request, path, given, &action)?, path)?,
        },
    };
    let device = request.job.device.unwrap_or_default();
    match (request.stage, language) {
        (Stage::Assembly, Language::Compiled) => {
            input.bytes = request.job.memory.lend(std::slice::from_ref(&input), |arena| {
                let (mut module, level) =
                    (read::read(arena, &input.bytes, None)?, request.job.level.unwrap_or_default());
                gathered(|sink| {
                    pipeline::compile(&mut module, level, Emit::Assembly, &mut Statistics::off(arena), sink)
                })
            })?;
        }
        (Stage::Object | Stage::Link, Language::Assembly | Language::PreprocessedAssembly) => {
            if language == Language::PreprocessedAssembly {
                input.bytes = restore_line_numbers(&input.bytes);
            }
            input.bytes = request.job.memory.lend(std::slice::from_ref(&input), |arena| {
                gathered(|sink| assemble(arena, &device, &input.bytes, 0)?.write(sink))
            })?;
        }
        _ => {}
    }
    if request.stage == Stage::Link {
        return Ok(Some(input));
    }
    if !request.front_end.iter().any(|flag| flag == "-fsyntax-only") {
        write_output(&output, &input.bytes)?;
    }
    Ok(None)
}

/// Puts the preprocessor's output back on the lines that it came from, so that errors name those.
/// What a header adds shares the line of its `#include`, with `$` between the statements.
fn restore_line_numbers(text: &[u8]) -> Vec<u8> {
    let (mut out, mut main_file, mut in_main, mut line) = (Vec::new(), None, true, 1u32);
    for row in text.split(|&byte| byte == b'\n') {
        let marker = row.strip_prefix(b"# ").and_then(|rest| {
            let (number, file) = str::from_utf8(rest).ok()?.split_once(" \"")?;
            Some((number.parse::<u32>().ok()?, file.rsplit_once('"')?.0))
        });
        match marker {
            Some((number, file)) => {
                in_main = *main_file.get_or_insert(file) == file;
                let gap = if in_main { number.saturating_sub(line).min(1 << 20) } else { 0 };
                out.resize(out.len() + gap as usize, b'\n');
                line += gap;
            }
            None if !in_main && row.trim_ascii().is_empty() => {}
            // A comment would swallow what follows it, so such a line keeps its end.
            None if !in_main && !row.iter().any(|byte| b";#".contains(byte)) => out.extend(row.iter().chain(b" $ ")),
            None => {
                out.extend(row.iter().chain(b"\n"));
                line += 1;
            }
        }
    }
    out
}
