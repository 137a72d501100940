//! `whittle run --gdb`, driven packet by packet and by the real debugger.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use super::Project;

/// Starts a server on a free port, and gives the address that it announces.
fn serve(project: &Project, file: &str) -> (Child, String) {
    let mut child = project.command(&format!("whittle run {file} --gdb 0")).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    let address = line.trim_end().rsplit(' ').next().unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{line}");
    (child, address.into())
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn send(&mut self, packet: &str) {
        let sum = packet.bytes().fold(0_u8, u8::wrapping_add);
        self.0.get_mut().write_all(format!("${packet}#{sum:02x}").as_bytes()).unwrap();
    }

    fn receive(&mut self) -> String {
        let mut text = Vec::new();
        self.0.skip_until(b'$').unwrap();
        self.0.read_until(b'#', &mut text).unwrap();
        self.0.read_exact(&mut [0; 2]).unwrap();
        self.0.get_mut().write_all(b"+").unwrap();
        String::from_utf8(text[..text.len() - 1].into()).unwrap()
    }

    fn ask(&mut self, packet: &str) -> String {
        self.send(packet);
        self.receive()
    }
}

#[test]
fn the_server_watches_steps_interrupts_and_survives_bad_packets() {
    let project = Project::new(
        "packets",
        "ldi r24,5 | sts 0x200,r24 | inc r24 | 1: lds r25,0x201 | sbrs r25,0 | rjmp 1b | clr r25 | ret",
    );
    let (mut child, address) = serve(&project, "main.s");
    let mut client = Client(BufReader::new(TcpStream::connect(address).unwrap()));
    client.0.get_ref().set_nodelay(true).unwrap();
    for (packet, reply) in [
        ("Z2,800200,1", "OK"),
        ("c", "T05watch:800200;"),
        ("m800200,2", "0500"),
        ("s", "S05"),
        ("p18", "06"),
        ("P18=2a", "OK"),
        ("m809000,1", "E01"),
        ("mffffffff,ffffffff", "E01"),
        ("M0,1:zz", "E01"),
        ("P99=00", "E01"),
        ("G00", "E01"),
        ("é", ""),
        ("", ""),
    ] {
        assert_eq!(client.ask(packet), reply, "{packet}");
    }
    assert!(client.ask("c").starts_with('O'));
    client.0.get_mut().write_all(&[3]).unwrap();
    assert_eq!((client.receive(), client.ask("M800201,1:01")), ("S02".into(), "OK".into()));
    client.ask("c");
    assert_eq!(client.receive(), "W2a");
    assert_eq!(child.wait().unwrap().code(), Some(42));
}

#[test]
#[ignore = "needs avr-gcc and avr-gdb"]
fn avr_gdb_breaks_steps_watches_and_resets() {
    let project = Project::new("session", "");
    project.write("a.c", "volatile int total;\nvoid add(int n) {\ntotal += n;\n}\nint main(void) {\nadd(20);\nadd(3);\nreturn total;\n}\n");
    project.succeed("avr-gcc -mmcu=atmega328p -O0 -gdwarf-2 a.c -o a.elf");
    let (mut child, address) = serve(&project, "a.elf");
    let script = "load|break add|continue|backtrace|next|print total|delete|watch total|continue|delete|monitor reset|\
                  maintenance flush register-cache|tbreak 8|continue|set variable total = 9|continue";
    project.write("script", &format!("target remote {address}\n{}\n", script.replace('|', "\n")));
    let printed = project.succeed("avr-gdb -batch -nx -x script a.elf").output;
    for expected in [
        "Breakpoint 1, add (n=20) at a.c:3",
        "in main () at a.c:6",
        "$1 = 20",
        "New value = 23",
        "exited with code 011",
    ] {
        assert!(printed.contains(expected), "{expected:?} is not in\n{printed}");
    }
    assert_eq!(child.wait().unwrap().code(), Some(9));
}
