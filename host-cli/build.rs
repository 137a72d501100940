//! Shortens start-up on Linux, where it is a quarter of the time that a small file takes.
//!
//! The unwinder is linked in rather than loaded, and the program has a fixed address, so that its
//! tables need no relocating. `apart.ld` keeps unrelated code off the pages that are touched.

fn main() {
    println!("cargo::rerun-if-changed=apart.ld");
    let is = |key: &str, value: &str| std::env::var(key).is_ok_and(|found| found == value);
    // Whoever chooses their own flags or linker gets just what they asked for.
    let as_it_comes = is("CARGO_ENCODED_RUSTFLAGS", "") && std::env::var_os("RUSTC_LINKER").is_none();
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") && as_it_comes {
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
        println!("cargo::rustc-link-arg-bins=-no-pie");
        println!("cargo::rustc-link-arg-bin=whittle=-T{}/apart.ld", env!("CARGO_MANIFEST_DIR"));
    }
}
