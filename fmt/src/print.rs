//! Chooses among the possible line breaks, as Oppen's and Wadler's pretty printers do.
//!
//! A group stays on one line if it fits there, with all that follows it up to the next possible break. Otherwise each
//! of its own `Line`s is a line break, and the groups inside it choose for themselves. With `<` and `>` for `Begin` and
//! `End`, and `~` for a `Line`, the steps `f<(~a,~g<(~b~)>~)>;` print in 14 columns, and in 10, as:
//!
//! ```text
//! f(a, g(b));     f(
//!                     a,
//!                     g(b),
//!                 );
//! ```

const WIDTH: usize = 120;
const INDENT: usize = 4;

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Text(&'a str),
    Space,
    /// A line break if its group is broken, and else this text, which is a space or nothing.
    Line(&'static str),
    /// A line break if the next item would not fit, and else a space.
    Fill,
    Break,
    /// Doubles the line break here, if there is one.
    EmptyLine,
    /// A comma if its group is broken.
    TrailingComma,
    /// A comment on a line of its own.
    CommentLine(&'a str),
    /// A comment that ends the line of the text before it.
    CommentAfter(&'a str),
    /// These two have effect only if their group is broken.
    Indent,
    Dedent,
    Begin {
        forced: bool,
    },
    End,
}

/// The white space that the next text is owed.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Gap {
    None,
    Space,
    /// A line break that a comment forces in the middle of something.
    Continuation,
    Line,
    EmptyLine,
}

struct Printer<'a> {
    text: String,
    newline: &'a str,
    column: usize,
    indent: usize,
    gap: Gap,
    ends_in_comment: bool,
    /// Whether each open group is broken.
    broken: Vec<bool>,
}

pub fn print(steps: &[Step], newline: &str) -> String {
    let mut printer = Printer::new(newline);
    for (index, &step) in steps.iter().enumerate() {
        printer.take(step, &steps[index + 1..]);
    }
    if printer.text.is_empty() { printer.text } else { printer.text + newline }
}

/// Whether a group would fit on an empty line, given the steps after its `Begin`.
pub fn fits_alone(steps: &[Step]) -> bool {
    Printer::new("").fits(steps, 0, true)
}

fn width(text: &str) -> usize {
    text.chars().take_while(|&c| c != '\n' && c != '\r').count()
}

impl Printer<'_> {
    fn new(newline: &str) -> Printer<'_> {
        let (text, broken) = (String::new(), vec![true]);
        Printer { text, newline, column: 0, indent: 0, gap: Gap::Line, ends_in_comment: true, broken }
    }

    fn take(&mut self, step: Step, rest: &[Step]) {
        let is_broken = self.broken.last() == Some(&true);
        match step {
            Step::Text(text) => self.write(text),
            Step::Break => self.owe(Gap::Line),
            Step::Line(_) if is_broken => self.owe(Gap::Line),
            Step::Fill if is_broken && !self.fits(rest, 1, false) => self.owe(Gap::Line),
            Step::Line("") => {}
            Step::Space | Step::Line(_) | Step::Fill => self.owe(Gap::Space),
            Step::EmptyLine if self.gap == Gap::Line => self.gap = Gap::EmptyLine,
            Step::TrailingComma if is_broken => self.write(","),
            Step::CommentAfter(text) if !self.ends_in_comment => {
                self.text.extend([" ", text]);
                self.owe(Gap::Continuation);
                self.ends_in_comment = true;
            }
            Step::CommentLine(text) | Step::CommentAfter(text) => {
                self.owe(Gap::Continuation);
                let gap = self.gap.min(Gap::Line);
                self.write(text);
                (self.gap, self.ends_in_comment) = (gap, true);
            }
            Step::Indent if is_broken => self.indent += INDENT,
            Step::Dedent if is_broken => self.indent -= INDENT,
            Step::Begin { forced } => self.broken.push(forced || !self.fits(rest, 0, true)),
            Step::End => drop(self.broken.pop()),
            Step::EmptyLine | Step::TrailingComma | Step::Indent | Step::Dedent => {}
        }
    }

    fn owe(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
    }

    /// The column at which the next text would start.
    fn next_column(&self) -> usize {
        match self.gap {
            Gap::None => self.column,
            Gap::Space => self.column + 1,
            Gap::Continuation => self.indent + INDENT,
            Gap::Line | Gap::EmptyLine => self.indent,
        }
    }

    fn write(&mut self, text: &str) {
        if self.gap == Gap::Continuation && matches!(text, "else" | "{" | ")" | "]") {
            self.gap = Gap::Line;
        }
        let column = self.next_column();
        if self.gap >= Gap::Continuation {
            let lines = if self.text.is_empty() { 0 } else { 1 + usize::from(self.gap == Gap::EmptyLine) };
            self.text.extend(std::iter::repeat_n(self.newline, lines));
            self.column = 0;
        }
        self.text.extend(std::iter::repeat_n(' ', column - self.column));
        self.text += text;
        self.column = text.rsplit_once('\n').map_or(column + width(text), |(_, last)| width(last));
        (self.gap, self.ends_in_comment) = (Gap::None, false);
    }

    /// Whether the steps fit on this line after `lead` columns, up to the first place where it can end. If they are
    /// `in_group`, that group is unbroken, and so is all in it that is not forced.
    fn fits(&self, steps: &[Step], lead: usize, in_group: bool) -> bool {
        let mut column = self.next_column() + lead;
        // The groups opened during this scan, and how many of the printer's own are still open.
        let mut inner = Vec::from_iter(in_group.then_some(false));
        let (mut outer, mut in_group) = (self.broken.len(), in_group);
        let mut space = false;
        for &step in steps {
            let is_broken = inner.last().copied().unwrap_or(self.broken[outer - 1]);
            match step {
                Step::Text(text) => {
                    column += usize::from(std::mem::take(&mut space)) + width(text);
                    match text.rsplit_once('\n') {
                        _ if column > WIDTH => break,
                        Some((_, last)) => column = width(last),
                        None => {}
                    }
                }
                Step::Break | Step::CommentLine(_) | Step::CommentAfter(_) => break,
                Step::Line(_) | Step::Fill if is_broken => break,
                Step::Line("") => {}
                Step::Space => space = self.gap == Gap::None || column > self.next_column() + lead,
                Step::Line(_) | Step::Fill => space = true,
                // Only comments come between this comma and the end of its line.
                Step::TrailingComma if is_broken => return column < WIDTH,
                Step::Begin { forced } => inner.push(forced || !in_group),
                Step::End if inner.pop().is_some() => in_group &= !inner.is_empty(),
                Step::End => outer -= 1,
                _ => {}
            }
        }
        column <= WIDTH
    }
}
