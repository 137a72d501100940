//! Modules from LLVM's text, for tests. The unit tests use this file too, as `crate::text`.

use std::boxed::Box;
use std::format;
use std::string::String;

use whittle_core::ir::{Architecture, Module};
use whittle_core::{Arena, Diagnostic};

/// An arena that is never freed. Only the pages that it uses cost anything.
pub fn arena() -> &'static Arena {
    Arena::new(Box::leak(Box::new_uninit_slice(64 << 20))).unwrap()
}

/// Reads a module, or panics with the line at fault. With no triple, pointers have 64 bits.
#[track_caller]
pub fn parse(text: &str) -> Module<'static> {
    parse_for(None, text)
}

/// As [`parse`], for a target that the text need not name.
#[track_caller]
pub fn parse_for(target: impl Into<Option<Architecture>>, text: &str) -> Module<'static> {
    match try_parse(target.into(), text) {
        Ok(module) => module,
        Err(diagnostic) => panic!("{}\n{text}", describe(&diagnostic, text)),
    }
}

pub fn try_parse(target: Option<Architecture>, text: &str) -> Result<Module<'static>, Box<Diagnostic>> {
    let arena = arena();
    let text = Box::leak(Box::<[u8]>::from(text.as_bytes()));
    whittle_core::read::read(arena, text, target).map_err(|error| Box::new(arena.diagnostic(error)))
}

/// `line:column: message`
pub fn describe(diagnostic: &Diagnostic, text: &str) -> String {
    let before = &text.as_bytes()[..diagnostic.place.map_or(0, |place| place.offset as usize).min(text.len())];
    let lines = before.split(|&byte| byte == b'\n');
    format!("{}:{}: {diagnostic}", lines.clone().count(), lines.clone().next_back().unwrap_or_default().len() + 1)
}
