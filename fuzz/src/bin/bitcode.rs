#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| whittle_fuzz::bitcode(input));
