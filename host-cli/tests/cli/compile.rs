//! `whittle compile` and `whittle opt`: files, flags, messages and exit statuses.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

const INCREMENT: &str = "define i8 @next(i8 %x) {\n  %unused = mul i8 %x, 3\n  %y = add i8 %x, 1\n  ret i8 %y\n}\n";

/// An empty folder to run commands in.
struct Folder(PathBuf);

impl Folder {
    fn new(name: &str) -> Self {
        let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("compile").join(name);
        if path.exists() {
            fs::remove_dir_all(&path).unwrap();
        }
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    fn with(self, name: &str, contents: &str) -> Self {
        fs::write(self.0.join(name), contents).unwrap();
        self
    }

    fn files(&self) -> Vec<String> {
        let mut names: Vec<_> =
            fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The exit status, standard output and standard error.
    fn run(&self, arguments: &str, input: &str) -> (i32, Vec<u8>, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_whittle"));
        command
            .args(arguments.split(' '))
            .current_dir(&self.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        (output.status.code().unwrap(), output.stdout, String::from_utf8(output.stderr).unwrap())
    }
}

#[test]
fn files_and_pipes_give_the_same_object() {
    let folder = Folder::new("pipes").with("next.ll", INCREMENT);
    assert_eq!(folder.run("compile next.ll --mcu ATmega328P", ""), (0, vec![], String::new()));
    assert_eq!(folder.files(), ["next.ll", "next.o"]);
    let object = fs::read(folder.0.join("next.o")).unwrap();
    assert_eq!(folder.run("compile - --target avr --memory 256K", INCREMENT), (0, object, String::new()));
}

#[test]
fn the_target_flag_picks_the_machine() {
    let folder = Folder::new("targets");
    for (target, machine) in [("avr", 83), ("aarch64-linux-gnu", 183), ("riscv32", 243), ("RISCV64", 243)] {
        assert_eq!(folder.run(&format!("compile - --target {target}"), INCREMENT).1[18], machine);
    }
    assert_eq!(
        folder.run("compile -", INCREMENT),
        (1, vec![], "error: <stdin>: the input names no target; give one\n".into())
    );
}

#[test]
fn an_error_shows_its_line_and_leaves_older_output_whole() {
    let folder =
        Folder::new("error").with("bad.ll", &INCREMENT.replace("ret i8 %y", "ret i8 %z")).with("old.o", "older");
    let expected = "error: bad.ll:4:10: the value %z is never defined\n  |\n4 |   ret i8 %z\n  |          ^\n";
    for output in ["old.o", "new.o"] {
        assert_eq!(folder.run(&format!("compile bad.ll --target avr -o {output}"), ""), (1, vec![], expected.into()));
    }
    assert_eq!(folder.files(), ["bad.ll", "old.o"]);
    assert_eq!(fs::read(folder.0.join("old.o")).unwrap(), b"older");
}

#[test]
fn a_huge_line_is_cut_around_the_caret() {
    let (status, _, message) = Folder::new("huge").run("opt -", &format!("{0}oops{0}", " ".repeat(100_000)));
    assert_eq!(status, 1);
    assert!(message.starts_with("error: <stdin>:1:100001: ") && message.len() < 500, "{message}");
}

#[test]
fn too_little_memory_is_an_error() {
    let (status, _, message) =
        Folder::new("memory").with("next.ll", INCREMENT).run("compile next.ll --target avr --memory 4K", "");
    assert_eq!(status, 1);
    assert!(message.contains("out of memory; --memory sets how much may be used"), "{message}");
}

#[test]
fn bad_usage_has_status_two() {
    let folder = Folder::new("usage").with("next.ll", INCREMENT);
    for flags in [
        "--target x86",
        "--mcu z80",
        "--target riscv32 --mcu attiny85",
        "--memory lots",
        "-O9",
        "--target avr -o ./next.ll",
    ] {
        assert_eq!(folder.run(&format!("compile next.ll {flags}"), "").0, 2, "{flags}");
    }
    assert_eq!(folder.run("opt next.ll --passes nothing", "").0, 2);
    assert_eq!(folder.files(), ["next.ll"]);
}

#[test]
fn opt_runs_only_the_passes_named_and_counts_them() {
    let folder = Folder::new("opt");
    let printed = |flags: &str| String::from_utf8(folder.run(&format!("opt -{flags}"), INCREMENT).1).unwrap();
    assert_eq!(["", " --passes dead-code", " -O2"].map(|flags| printed(flags).contains("mul")), [true, false, false]);
    let (_, _, statistics) = folder.run("opt - --passes dead-code --stats", INCREMENT);
    let names: Vec<_> = statistics.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["peak", "read", "dead-code"]);
}
