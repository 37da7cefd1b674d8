//! Results on standard output, and all else on standard error. Neither may panic when its reader is gone.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::path::Path;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::module::lock;
use crate::source::file_error;
use crate::{Compiler, Error, Module, Monitor, Result};

/// Work that ends sooner shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// The bar on the screen, which must make room for each line.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

pub fn has_colour() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    io::stderr().is_terminal() && !is_set("NO_COLOR") && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

fn around_bar<T>(write: impl FnOnce() -> T) -> T {
    let bar = lock(&BAR).clone();
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Writes text to standard error.
pub fn say(text: &str) {
    let _ = around_bar(|| io::stderr().write_all(text.as_bytes()));
}

fn labelled(label: &str, colour: u8, message: &str) {
    match has_colour() {
        true => say(&format!("\x1b[1;{colour}m{label}\x1b[0m: {message}\n")),
        false => say(&format!("{label}: {message}\n")),
    }
}

pub fn note(message: &str) {
    labelled("note", 36, message);
}

pub fn warning(message: &str) {
    labelled("warning", 33, message);
}

pub fn error(error: &Error) {
    match error {
        Error::Program(rendered) | Error::Expression(rendered) => say(&format!("{rendered}\n")),
        Error::Fault(fault) => say(&format!("{}\n", fault.render(has_colour()))),
        _ => labelled("error", 31, &error.to_string()),
    }
}

/// Writes a result. A reader that has had enough, such as `head`, is no error.
pub fn print(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> Result<()> {
    output_result(around_bar(|| {
        let mut out = BufWriter::new(io::stdout().lock());
        write(&mut out).and_then(|()| out.flush())
    }))
}

/// Writes one line of a kernel's `print`.
pub fn print_line(line: &str, to_stderr: bool) -> io::Result<()> {
    let line = format!("{line}\n");
    around_bar(|| {
        if to_stderr { io::stderr().write_all(line.as_bytes()) } else { io::stdout().write_all(line.as_bytes()) }
    })
}

pub fn output_result(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(file_error("write", Path::new("<stdout>"), &error))
        }
        _ => Ok(()),
    }
}

/// Compiles a file, and shows its warnings.
pub fn load(compiler: &Compiler, file: &Path) -> Result<Module> {
    let module = compiler.load(file)?;
    say(&module.render(module.diagnostics()));
    Ok(module)
}

/// Does `work`, and shows on a terminal how far it is, once it has taken long.
pub fn with_progress<T>(what: &str, work: impl FnOnce(&Monitor) -> T) -> T {
    let monitor = &Monitor::default();
    if !io::stderr().is_terminal() {
        return work(monitor);
    }
    let (running, ended) = mpsc::channel::<()>();
    let watch = move || {
        if ended.recv_timeout(PATIENCE) != Err(RecvTimeoutError::Timeout) {
            return;
        }
        let style = |template| ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let (spinner, gauge) = (style("{spinner} {msg} {elapsed}"), style("{msg} {bar:30} {percent}% {elapsed}"));
        let bar = ProgressBar::new_spinner().with_message(what.to_owned()).with_elapsed(PATIENCE);
        *lock(&BAR) = Some(bar.clone());
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            let (done, total) = monitor.progress();
            bar.set_style(if total > 1 { gauge.clone() } else { spinner.clone() });
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
            bar.tick();
        }
        *lock(&BAR) = None;
        bar.finish_and_clear();
    };
    std::thread::scope(|scope| {
        // Without a thread there is just no progress.
        let _ = std::thread::Builder::new().spawn_scoped(scope, watch);
        let _running = running;
        work(monitor)
    })
}

/// `1 error`, `2 errors`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
