//! A line on the terminal that says how far a slow job has come.
//!
//! A thread draws it, so that it moves on even inside one huge function. Unless standard error is a
//! terminal there is no thread.

use std::io::{IsTerminal, Write, stderr};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use whittle_core::statistics::Statistics;

/// A job that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(1500);
const INTERVAL: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

static DONE: AtomicUsize = AtomicUsize::new(0);
static TOTAL: AtomicUsize = AtomicUsize::new(0);

/// The line is gone once this is dropped.
pub struct Progress(Option<(Sender<()>, JoinHandle<()>)>);

impl Progress {
    /// Follows the job that is given `statistics`.
    pub fn watch(statistics: &mut Statistics<'_>) -> Self {
        if !stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
            return Self(None);
        }
        statistics.on_progress = |done, total| {
            DONE.store(done, Relaxed);
            TOTAL.store(total, Relaxed);
        };
        let (running, ended) = channel();
        let draw = move || {
            let (start, mut wait) = (Instant::now(), PATIENCE);
            // With the terminal closed there is nobody to tell, so failed writes are ignored.
            while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let line = line(DONE.load(Relaxed), TOTAL.load(Relaxed), start.elapsed());
                let _ = stderr().write_all(format!("{ERASE_LINE}{line}").as_bytes());
                wait = INTERVAL;
            }
            if wait == INTERVAL {
                let _ = stderr().write_all(ERASE_LINE.as_bytes());
            }
        };
        Self(thread::Builder::new().spawn(draw).ok().map(|thread| (running, thread)))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

fn line(done: usize, total: usize, elapsed: Duration) -> String {
    match total {
        0 => format!("reading and optimising ({} s)", elapsed.as_secs()),
        _ => format!("compiling function {} of {total} ({} s)", done + 1, elapsed.as_secs()),
    }
}
