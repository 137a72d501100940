//! The buffer that the core is lent.

use whittle_core::Arena;

use crate::failure::Failure;
use crate::files::Input;

/// Pages cost nothing until the core reaches them, so the default is generous.
const DEFAULT_BYTES: u64 = 8 << 30;
/// Under a cap on address space the default is halved until it fits, but not below this.
const LEAST_DEFAULT_BYTES: usize = 4 << 20;

#[derive(clap::Args, Clone, Copy, Default)]
pub struct Memory {
    /// All the memory that the compiler may use, such as 256K or 32M
    #[arg(long = "memory", value_name = "SIZE", value_parser = parse_size)]
    limit: Option<usize>,
}

impl Memory {
    /// Runs `job` in a new arena. The places in its errors refer to `inputs`.
    pub fn lend<T>(self, inputs: &[Input], job: impl FnOnce(&Arena) -> whittle_core::Result<T>) -> Result<T, Failure> {
        let (mut buffer, bytes) = self.reserve()?;
        let arena = Arena::new(&mut buffer.spare_capacity_mut()[..bytes])
            .map_err(|error| Failure::diagnosed(&error.into(), inputs))?;
        job(arena).map_err(|error| Failure::diagnosed(&arena.diagnostic(error), inputs))
    }

    fn reserve(self) -> Result<(Vec<u8>, usize), Failure> {
        let mut bytes = self.limit.unwrap_or(usize::try_from(DEFAULT_BYTES).unwrap_or(usize::MAX / 4));
        let mut buffer = Vec::new();
        while buffer.try_reserve_exact(bytes).is_err() {
            if self.limit.is_some() || bytes <= LEAST_DEFAULT_BYTES {
                return Err(Failure::new(format!("out of memory: cannot reserve {bytes} bytes")));
            }
            bytes /= 2;
        }
        Ok((buffer, bytes))
    }
}

fn parse_size(text: &str) -> Result<usize, String> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit: usize = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        other => return Err(format!("`{other}` is not a unit; use K, M or G")),
    };
    let count: usize = digits.parse().map_err(|_| "expected a size such as 256K or 32M")?;
    count.checked_mul(unit).ok_or_else(|| "that is more than this machine can address".to_owned())
}
