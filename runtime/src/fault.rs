//! What went wrong while a kernel ran, and where.

use std::fmt;

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::SimpleFiles;
use kern_ir::{FaultKind, Kernel, Loc, Place, SiteId, Source};

/// A failed check, or a sanitizer's finding. It prints with the source lines that it names.
#[derive(Clone, Debug)]
pub struct Fault {
    pub problem: Problem,
    /// The key of the kernel that ran.
    pub kernel: String,
    pub message: String,
    /// The thread to blame, if one is.
    pub thread: Option<Thread>,
    /// The first is the primary place.
    pub marks: Vec<Mark>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    Check(FaultKind),
    Race,
    Unwritten,
    /// A wait that can never end.
    Deadlock,
}

/// A place in the source, with the words under it.
#[derive(Clone, Debug)]
pub struct Mark {
    pub source: Source,
    pub place: Place,
    pub message: String,
}

/// One thread of a launch, as the kernel's author counts them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Thread {
    /// The items of `tid()`.
    Flat(Vec<i64>),
    /// `block_idx` and `thread_idx`, as `x`, `y`, `z`.
    InBlock { block: [i64; 3], thread: [i64; 3] },
}

impl Thread {
    /// From the items of `tid()`, or from `block_idx` and then `thread_idx`: the order of `kern_ir::Check::thread`.
    pub fn new(coordinates: &[i64]) -> Thread {
        match *coordinates {
            [bx, by, bz, x, y, z] => Thread::InBlock { block: [bx, by, bz], thread: [x, y, z] },
            _ => Thread::Flat(coordinates.to_vec()),
        }
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let tuple = |items: &[i64]| match items {
            [item] => item.to_string(),
            _ => format!("({})", items.iter().map(i64::to_string).collect::<Vec<_>>().join(", ")),
        };
        let short = |xyz: &[i64; 3]| tuple(&xyz[..=xyz.iter().rposition(|&item| item != 0).unwrap_or(0)]);
        match self {
            Thread::Flat(tid) => write!(f, "thread {}", tuple(tid)),
            Thread::InBlock { block, thread } => write!(f, "thread {} of block {}", short(thread), short(block)),
        }
    }
}

impl Problem {
    /// `fault`, `race`, `unwritten` or `deadlock`.
    pub fn name(self) -> &'static str {
        match self {
            Problem::Check(_) => "fault",
            Problem::Race => "race",
            Problem::Unwritten => "unwritten",
            Problem::Deadlock => "deadlock",
        }
    }
}

impl Fault {
    /// A fault with no place yet; [`Fault::at`] adds them.
    pub fn new(kernel: &Kernel, problem: Problem, message: impl Into<String>) -> Fault {
        let (kernel, message) = (kernel.signature.key.clone(), message.into());
        Fault { problem, kernel, message, thread: None, marks: Vec::new(), notes: Vec::new() }
    }

    /// The failure of the check at `site`. `arguments` are the bits for its message's holes.
    pub fn of_check(kernel: &Kernel, site: SiteId, arguments: &[u64], thread: Thread) -> Fault {
        let site = kernel.site(site);
        let problem = Problem::Check(site.fault.unwrap_or(FaultKind::Assert));
        let label = format!("in {thread}");
        let text = crate::PlainFloats::around(|| site.message.render(arguments));
        let fault = Fault::new(kernel, problem, text).at(kernel, site.loc, label);
        Fault { thread: Some(thread), ..fault }
    }

    /// Marks the innermost place of `loc` that the user wrote, and notes the calls that led there.
    pub fn at(mut self, kernel: &Kernel, loc: Loc, message: impl Into<String>) -> Fault {
        if kernel.places.is_empty() {
            return self;
        }
        let place = kernel.user_place(loc);
        self.marks.push(Mark { source: kernel.source(place).clone(), place: place.clone(), message: message.into() });
        let position = |place: &Place| format!("{}:{}:{}", kernel.source(place).path, place.line, place.column);
        let callers = kernel.calls(loc).filter(|place| !kernel.source(place).standard).skip(1);
        self.notes.extend(callers.map(|caller| format!("called from {}", position(caller))));
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Fault {
        self.notes.push(note.into());
        self
    }

    /// The report as a terminal shows it.
    pub fn render(&self, colour: bool) -> String {
        let mut files = SimpleFiles::new();
        let mut paths = Vec::new();
        let mut labels = Vec::new();
        for (i, Mark { source, place, message }) in self.marks.iter().enumerate() {
            let file = paths.iter().position(|&path| path == &source.path).unwrap_or_else(|| {
                paths.push(&source.path);
                files.add(source.path.as_str(), &*source.text)
            });
            let range = place.start as usize..place.end as usize;
            let label = if i == 0 { Label::primary(file, range) } else { Label::secondary(file, range) };
            labels.push(label.with_message(message));
        }
        let headline = format!("{} in `{}`: {}", self.problem.name(), self.kernel, self.message);
        let diagnostic = Diagnostic::error().with_message(&headline).with_labels(labels).with_notes(self.notes.clone());
        match kern_report::render(&files, diagnostic, colour) {
            Ok(text) => text.trim_end().to_owned(),
            Err(_) => format!("error: {headline}"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = self.render(false);
        f.write_str(text.strip_prefix("error: ").unwrap_or(&text))
    }
}
