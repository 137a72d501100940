//! Reading inputs whole, and writing outputs whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use whittle_core::object::Sink;

use crate::failure::Failure;

pub struct Input {
    /// What messages call it.
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Input {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let (name, bytes) = if path == Path::new("-") {
            let mut bytes = Vec::new();
            ("<stdin>".to_owned(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))
        } else {
            (path.display().to_string(), fs::read(path))
        };
        match bytes {
            Ok(bytes) => Ok(Self { name, bytes }),
            Err(error) => Err(Failure::new(format!("cannot read {name}: {error}"))),
        }
    }

    /// Whether a place in it can be shown as a line and column.
    pub fn is_text(&self) -> bool {
        let bytes = &self.bytes;
        !(whittle_core::read::is_bitcode(bytes) || bytes.starts_with(b"\x7fELF") || bytes.starts_with(b"!<arch>\n"))
    }
}

/// Fails if writing `output` would destroy `input`.
pub fn refuse_to_overwrite(input: &Path, output: &Path) -> Result<(), Failure> {
    match (output.is_file().then(|| fs::canonicalize(output)), input) {
        (Some(Ok(real)), input)
            if output != Path::new("-") && fs::canonicalize(input).is_ok_and(|input| input == real) =>
        {
            Err(Failure::usage(format!("the output {} is also the input", output.display())))
        }
        _ => Ok(()),
    }
}

/// Writes a file, or standard output for `-`. If that fails, an older file stays as it was.
pub fn write_output(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let written = if path == Path::new("-") || path == Path::new("/dev/stdout") {
        let mut out = io::stdout().lock();
        match out.write_all(bytes).and_then(|()| out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            other => other,
        }
    } else {
        match fs::metadata(path) {
            // A device or a pipe must be written to, not replaced.
            Ok(older) if !older.is_file() => fs::write(path, bytes),
            Ok(older) => fs::canonicalize(path).and_then(|real| replace(&real, bytes, Some(older.permissions()))),
            Err(_) => replace(path, bytes, None),
        }
    };
    written.map_err(|error| Failure::new(format!("cannot write {}: {error}", path.display())))
}

fn replace(path: &Path, bytes: &[u8], permissions: Option<fs::Permissions>) -> io::Result<()> {
    let (draft, mut file) = create_draft(path)?;
    let written = file
        .write_all(bytes)
        .and_then(|()| permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions)))
        .and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        // The first error is the one worth reporting.
        let _ = fs::remove_file(&draft);
    }
    written
}

/// A new file in the folder of `path`, so that renaming it is atomic.
fn create_draft(path: &Path) -> io::Result<(PathBuf, File)> {
    let mut attempt = 0;
    loop {
        let draft = path.with_file_name(format!(".whittle-{}-{attempt}", std::process::id()));
        match File::create_new(&draft) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && attempt < 100 => attempt += 1,
            created => return Ok((draft, created?)),
        }
    }
}

/// All that the core writes to the sink that it is given.
pub fn gathered(write: impl FnOnce(&mut dyn Sink) -> whittle_core::Result) -> whittle_core::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(&mut |piece: &[u8]| {
        bytes.extend_from_slice(piece);
        Ok(())
    })?;
    Ok(bytes)
}
