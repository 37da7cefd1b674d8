//! The style: where spaces go, and where a line may or must break.
//!
//! Formatting twice must change nothing. But a block or a table that the author spread over several lines is forced to
//! stay so, and one that was broken for its width looks the same. So a group that is written broken, and holds a forced
//! one, stays broken too: the second run keeps what the first chose.

use kern_grammar::Kind::{self, *};
use kern_grammar::{Lexed, Span, Token};

use crate::print::{Step, fits_alone};
use crate::roles::{Region, RegionKind, Role, Roles};

pub fn lay_out<'a>(text: &'a str, lexed: &'a Lexed, roles: Roles) -> Vec<Step<'a>> {
    let mut layout = Layout {
        text,
        tokens: &lexed.tokens,
        comments: &lexed.comments,
        roles,
        next: 0,
        copied: 0,
        at_start: true,
        glued: true,
        steps: Vec::new(),
        groups: Vec::new(),
        forced_breaks: 0,
    };
    layout.statements(Step::Break);
    layout.separate(Step::Break);
    layout.comments();
    layout.steps
}

struct Layout<'a> {
    text: &'a str,
    tokens: &'a [Token],
    /// Those not yet copied.
    comments: &'a [Span],
    roles: Roles,
    /// The index of the next token, and the offset at which the last token or comment ended.
    next: usize,
    copied: u32,
    /// Whether nothing has followed the last opening bracket yet. No empty line goes there.
    at_start: bool,
    /// Whether the next token takes no space before it, whatever it is.
    glued: bool,
    steps: Vec<Step<'a>>,
    /// Those that are open.
    groups: Vec<Group>,
    /// How many groups were made to break so far. A change tells a group that one inside it was.
    forced_breaks: usize,
}

struct Group {
    /// The index of its `Begin` step.
    begin: usize,
    /// `Layout::forced_breaks` when it began.
    forced_before: usize,
    is_written_broken: bool,
}

/// How the items in a pair of brackets are laid out.
#[derive(Clone, Copy, PartialEq)]
enum List {
    /// Broken only inside an item, such as `(a + b)`, `x[i, j]` and `|a, b|`.
    Joined,
    /// All on one line, or each on its own.
    Items,
    /// The same, with a space inside each bracket.
    Fields,
    /// As many on a line as fit, and a new line wherever the author began one.
    Filled,
}

impl<'a> Layout<'a> {
    /// Past the end, it is that of a closing brace.
    fn kind(&self, index: usize) -> Kind {
        self.tokens.get(index).map_or(CloseBrace, |token| token.kind)
    }

    fn role(&self) -> Role {
        self.roles.tokens[self.next]
    }

    fn source(&self, start: u32, end: u32) -> &'a str {
        &self.text[start as usize..end as usize]
    }

    fn next_start(&self) -> u32 {
        self.tokens.get(self.next).map_or(self.text.len() as u32, |token| token.span.start)
    }

    fn follows_comment(&self, index: usize) -> bool {
        self.source(self.tokens[index - 1].span.end, self.tokens[index].span.start).contains('/')
    }

    fn begin(&mut self) {
        self.groups.push(Group {
            begin: self.steps.len(),
            forced_before: self.forced_breaks,
            is_written_broken: false,
        });
        self.steps.push(Step::Begin { forced: false });
    }

    fn end(&mut self) {
        if self.groups.last().is_some_and(|group| group.is_written_broken) {
            self.force_if_holds_forced();
        }
        self.groups.pop();
        self.steps.push(Step::End);
    }

    /// Makes the innermost group break, however short it is.
    fn force(&mut self) {
        self.forced_breaks += 1;
        if let Some(group) = self.groups.last() {
            self.steps[group.begin] = Step::Begin { forced: true };
        }
    }

    fn force_if_holds_forced(&mut self) {
        if self.groups.last().is_some_and(|group| group.forced_before != self.forced_breaks) {
            self.force();
        }
    }

    /// A block or table that no line can hold is forced, so that the groups around it need not break: `f(|x| {`.
    fn force_if_too_wide(&mut self) {
        if self.groups.last().is_some_and(|group| !fits_alone(&self.steps[group.begin + 1..])) {
            self.force();
        }
    }

    /// Notes whether the author broke the innermost group before the next token.
    fn note_written_break(&mut self) {
        if let Some(group) = self.groups.last_mut() {
            group.is_written_broken |= self.tokens[self.next].starts_line;
        }
    }

    /// A place for white space, after which the next token needs no space of its own.
    fn separate(&mut self, step: Step<'a>) {
        self.steps.push(step);
        self.glued = true;
    }

    /// Keeps one empty line where the source has any before `start`.
    fn keep_empty_line(&mut self, start: u32) {
        if !self.at_start && self.source(self.copied, start).matches('\n').nth(1).is_some() {
            self.steps.push(Step::EmptyLine);
        }
    }

    /// Copies the comments before the next token.
    fn comments(&mut self) {
        let limit = self.next_start();
        while let Some(comment) = self.take_comments(limit) {
            let text = self.source(comment.start, comment.end).trim_end();
            let starts_line = self.copied == 0 || self.source(self.copied, comment.start).contains('\n');
            let following = self.comments.first().map_or(limit, |next| next.start.min(limit));
            let ends_line = self.source(comment.end, following).contains('\n') || following as usize == self.text.len();
            let is_last = self.kind(self.next).closes();
            if starts_line && (ends_line || is_last) {
                self.keep_empty_line(comment.start);
                self.steps.push(Step::CommentLine(text));
                self.force();
                self.at_start = false;
            } else if ends_line {
                self.steps.push(Step::CommentAfter(text));
                self.force();
            } else {
                self.keep_empty_line(comment.start);
                self.steps.extend((!self.glued).then_some(Step::Space));
                self.steps.push(Step::Text(text));
                self.glued = false;
                let touches_next = is_last || matches!(self.kind(self.next), Comma | Semicolon);
                self.steps.extend((!touches_next).then_some(Step::Space));
            }
            self.copied = comment.end;
        }
    }

    /// The next comment before `limit`, with those that follow it on its line. They are laid out as one.
    fn take_comments(&mut self, limit: u32) -> Option<Span> {
        let mut taken: Option<Span> = None;
        while let Some((&next, rest)) = self.comments.split_first()
            && next.start < limit
            && taken.is_none_or(|taken| self.source(taken.end, next.start).bytes().all(|byte| b" \t".contains(&byte)))
        {
            (taken, self.comments) = (Some(taken.map_or(next, |taken| taken.to(next))), rest);
        }
        taken
    }

    fn wants_space(&self) -> bool {
        let (previous, next) = (self.next.wrapping_sub(1), self.next);
        match (self.kind(previous), self.kind(next)) {
            // Joined, `1. ..2` and `1 .0` would be other numbers.
            (Number, Dot | DotDot | DotDotEq)
                if self.kind(previous.wrapping_sub(1)) != Dot || self.follows_comment(previous) =>
            {
                let word = |index: usize| &self.text[self.tokens[index].span.range()];
                let would_be_fraction = self.kind(next) == Dot
                    && (self.kind(next + 1) == Number || word(next + 1) == "f" || self.follows_comment(next + 1));
                word(previous).ends_with('.') || would_be_fraction
            }
            (Comma | OpenBrace, DotDot) => true,
            (_, Comma | Semicolon | Colon | Question | PathSep | Dot | DotDot | DotDotEq) => false,
            (Dot | PathSep | Hash | DotDot | DotDotEq | Bang, _) => false,
            (Minus, _) => self.roles.tokens[previous].is_binary,
            (_, OpenParen | OpenBracket) => self.role().starts_operand,
            (_, Lt) => self.role().is_binary,
            _ => true,
        }
    }

    /// Copies the next token, with the comments before it.
    fn token(&mut self) {
        self.comments();
        let Token { kind, span, .. } = self.tokens[self.next];
        if !self.glued && self.wants_space() {
            self.steps.push(Step::Space);
        }
        if !kind.closes() {
            self.keep_empty_line(span.start);
        }
        self.steps.push(Step::Text(self.source(span.start, span.end)));
        self.glued = matches!(kind, BeginsShr | BeginsGe | BeginsShrAssign);
        self.at_start = false;
        self.skip();
    }

    fn skip(&mut self) {
        // A comment that is still to be copied needs to know what came before it.
        if self.comments.first().is_none_or(|comment| comment.start > self.next_start()) {
            self.copied = self.tokens[self.next].span.end;
        }
        self.next += 1;
    }

    fn open(&mut self) {
        self.token();
        (self.glued, self.at_start) = (true, true);
    }

    fn close(&mut self) {
        self.glued = true;
        self.token();
        self.glued = false;
    }

    /// Up to the end of the block or file, with `between` before each statement.
    fn statements(&mut self, between: Step<'a>) {
        while self.kind(self.next) != CloseBrace {
            if self.role().starts_statement {
                self.separate(between);
            }
            if self.kind(self.next) == Hash {
                self.token();
                self.element(None);
                self.separate(Step::Break);
                self.force();
            } else {
                self.element(None);
            }
        }
    }

    /// A token, a pair of brackets or a region. `within` is the kind of region that it is directly in.
    fn element(&mut self, within: Option<RegionKind>) {
        self.comments();
        let (next, role) = (self.next, self.role());
        if let Some(region) = self.roles.regions.pop_if(|region| region.start == next) {
            return self.region(region);
        }
        let previous = self.kind(next.wrapping_sub(1));
        match self.kind(next) {
            OpenBrace if let Some(count) = role.statements => self.block(count, within != Some(RegionKind::Branches)),
            OpenBrace if previous == PathSep => self.list(List::Filled, true),
            OpenBrace => self.list(List::Fields, true),
            OpenBracket if role.opens_table => self.list(List::Filled, true),
            OpenParen if !role.starts_operand => {
                let is_parameters = within == Some(RegionKind::Signature) && self.is_first_in_signature();
                self.list(List::Items, !is_parameters);
            }
            OpenParen | OpenBracket if role.opens_list => self.list(List::Items, true),
            OpenParen | OpenBracket => self.list(List::Joined, true),
            Lt if !role.is_binary => self.list(List::Items, true),
            Pipe if role.opens_closure => self.list(List::Joined, true),
            _ => self.token(),
        }
    }

    /// Whether the next bracket follows a function's name or generics.
    fn is_first_in_signature(&self) -> bool {
        matches!(self.kind(self.next - 2), Fn | Kernel) || self.kind(self.next - 1).closes_generics()
    }

    fn region(&mut self, Region { end, kind, .. }: Region) {
        let mut indented = false;
        self.begin();
        while self.next < end {
            if kind == RegionKind::Operators && self.role().is_binary {
                self.steps.extend((!std::mem::replace(&mut indented, true)).then_some(Step::Indent));
                self.separate(Step::Line(" "));
                self.note_written_break();
            }
            self.element(Some(kind));
        }
        if kind == RegionKind::Branches {
            self.force_if_holds_forced();
            self.force_if_too_wide();
        }
        self.steps.extend(indented.then_some(Step::Dedent));
        self.end();
    }

    fn block(&mut self, statements: usize, is_group: bool) {
        if is_group {
            self.begin();
        }
        self.open();
        let is_empty = statements == 0 && self.comments.first().is_none_or(|next| next.start > self.next_start());
        let edge = if is_empty { Step::Text("") } else { Step::Line(" ") };
        // A block of one statement stays on one line if it was written so, and fits.
        if statements > 1 || (statements == 1 && self.tokens[self.next].starts_line) {
            self.force();
        }
        self.steps.push(Step::Indent);
        self.statements(edge);
        self.separate(edge);
        self.comments();
        self.steps.push(Step::Dedent);
        self.separate(edge);
        self.close();
        if is_group {
            self.force_if_holds_forced();
            self.force_if_too_wide();
            self.end();
        }
    }

    fn list(&mut self, style: List, is_group: bool) {
        let (opener, is_operand) = (self.kind(self.next), self.role().starts_operand);
        let ends = |kind: Kind| match opener {
            Lt => kind.closes_generics(),
            Pipe => kind == Pipe,
            _ => kind.closes(),
        };
        if is_group {
            self.begin();
        }
        self.open();
        let is_empty = ends(self.kind(self.next));
        let edge = match style {
            List::Fields if !is_empty => Step::Line(" "),
            _ => Step::Line(""),
        };
        // A table or a struct that starts on a new line keeps its rows.
        let is_data = style == List::Fields || (opener == OpenBracket && is_operand && style != List::Joined);
        let keeps_rows = is_data && !is_empty && self.tokens[self.next].starts_line;
        if keeps_rows {
            self.force();
        }
        let indents = style != List::Joined;
        if indents {
            self.note_written_break();
        }
        self.steps.extend(indents.then_some(Step::Indent));
        self.steps.extend(indents.then_some(edge));
        let (forced_before, mut items) = (self.forced_breaks, 1);
        while !ends(self.kind(self.next)) {
            if self.kind(self.next) != Comma {
                self.element(None);
            } else if ends(self.kind(self.next + 1)) && !(items == 1 && opener == OpenParen && is_operand) {
                self.skip();
            } else {
                // Only the last item may hold a block of several lines and leave the list on one.
                if self.forced_breaks != forced_before {
                    self.force();
                }
                self.token();
                items += 1;
                let starts_line = self.tokens[self.next].starts_line;
                let step = match style {
                    _ if ends(self.kind(self.next)) => continue,
                    List::Joined => Step::Space,
                    List::Filled if (keeps_rows || self.follows_comment(self.next)) && starts_line => {
                        self.force();
                        Step::Break
                    }
                    List::Filled => Step::Fill,
                    _ => Step::Line(" "),
                };
                self.separate(step);
            }
        }
        let has_comma = matches!(self.steps.last(), Some(Step::Text(",")));
        self.steps.extend((indents && !is_empty && !has_comma).then_some(Step::TrailingComma));
        self.comments();
        self.steps.extend(indents.then_some(Step::Dedent));
        self.steps.extend(indents.then_some(edge));
        self.close();
        if is_data {
            self.force_if_too_wide();
        }
        if is_group {
            self.end();
        }
    }
}
