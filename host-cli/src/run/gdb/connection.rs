//! The packets of gdb's remote protocol, over TCP: `$text#checksum`, each acknowledged with `+`.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

/// What gdb is told that it may send at most.
pub const LONGEST_PACKET: u64 = 0x1000;
/// What gdb sends for Ctrl-C.
const INTERRUPT: u8 = 3;

pub struct Connection {
    stream: BufReader<TcpStream>,
    /// Ctrl-C has come while an acknowledgement was awaited.
    was_interrupted: bool,
}

fn checksum(text: &[u8]) -> String {
    format!("{:02x}", text.iter().fold(0_u8, |sum, byte| sum.wrapping_add(*byte)))
}

impl Connection {
    /// Waits for one debugger. The protocol has no authentication, so only this machine may connect.
    pub fn accept(port: u16) -> io::Result<Connection> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        writeln!(io::stderr(), "waiting for gdb: target remote {}", listener.local_addr()?)?;
        let (stream, _) = listener.accept()?;
        stream.set_nodelay(true)?;
        Ok(Connection { stream: BufReader::new(stream), was_interrupted: false })
    }

    /// The next sound packet, or `None` once gdb has gone.
    pub fn receive(&mut self) -> io::Result<Option<String>> {
        loop {
            let (mut text, mut sum) = (Vec::new(), [0; 2]);
            self.stream.skip_until(b'$')?;
            self.stream.by_ref().take(2 * LONGEST_PACKET).read_until(b'#', &mut text)?;
            if text.pop() != Some(b'#') || self.stream.read_exact(&mut sum).is_err() {
                return Ok(None);
            }
            let is_sound = checksum(&text).as_bytes().eq_ignore_ascii_case(&sum);
            self.stream.get_mut().write_all(if is_sound { b"+" } else { b"-" })?;
            if is_sound {
                return Ok(Some(String::from_utf8_lossy(&text).into_owned()));
            }
        }
    }

    /// Sends a packet, and waits until gdb has acknowledged it or has gone.
    pub fn send(&mut self, text: &str) -> io::Result<()> {
        self.stream.get_mut().write_all(format!("${text}#{}", checksum(text.as_bytes())).as_bytes())?;
        let mut before = Vec::new();
        self.stream.by_ref().take(LONGEST_PACKET).read_until(b'+', &mut before)?;
        self.was_interrupted |= before.contains(&INTERRUPT);
        Ok(())
    }

    /// Whether gdb wants the firmware stopped, or has gone. It does not wait.
    pub fn is_interrupted(&mut self) -> io::Result<bool> {
        if std::mem::take(&mut self.was_interrupted) {
            return Ok(true);
        }
        self.stream.get_ref().set_nonblocking(true)?;
        let mut bytes = [0; 16];
        let read = self.stream.read(&mut bytes);
        self.stream.get_ref().set_nonblocking(false)?;
        match read {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            read => read.map(|count| count == 0 || bytes[..count].contains(&INTERRUPT)),
        }
    }
}
