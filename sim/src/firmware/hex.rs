//! Reads an Intel HEX file.

use ihex::Record;

use super::{Firmware, LoadError};

pub(super) fn read(file: &[u8]) -> Result<Firmware, LoadError> {
    let text = String::from_utf8_lossy(file);
    let text = text.trim_start_matches('\u{feff}');
    if !text.trim_start().starts_with(':') {
        let what = if text.trim().is_empty() { "empty" } else { "neither ELF nor Intel HEX" };
        return Err(LoadError(format!("the file is {what}")));
    }
    let mut firmware = Firmware::default();
    let mut base = 0_u32;
    for (index, line) in text.lines().map(str::trim).enumerate().filter(|(_, line)| !line.is_empty()) {
        let at_line = |cause: &dyn std::fmt::Display| LoadError(format!("line {} of the HEX file: {cause}", index + 1));
        match Record::from_record_string(line).map_err(|cause| at_line(&cause))? {
            Record::Data { offset, value } => {
                firmware.place(base.saturating_add(offset.into()), &value).map_err(|cause| at_line(&cause))?;
            }
            Record::ExtendedSegmentAddress(segment) => base = u32::from(segment) << 4,
            Record::ExtendedLinearAddress(upper) => base = u32::from(upper) << 16,
            Record::StartSegmentAddress { .. } | Record::StartLinearAddress(_) => {}
            Record::EndOfFile => return Ok(firmware),
        }
    }
    Err(LoadError("the HEX file is truncated: it has no end-of-file record".into()))
}
