//! Writing the IR as text.
//!
//! `{}` is what the digest covers: a kernel's meaning, with no place or local name. `{:#}` adds what else a pass can
//! see: the order of the dimensions, the threads that checks blame, and the names of operations.

use std::fmt::{self, Display, Formatter, Write};

use super::Spelt;
use crate::named::Marker;
use crate::{
    Access, BufferId, Check, FaultKind, For, Group, Input, Kernel, Message, Op, Operation, Piece, Signature, Stmt,
    Storage, Unroll, Value,
};

/// Items with commas between them.
pub(crate) fn list<T: Display>(items: impl IntoIterator<Item = T> + Clone) -> impl Display {
    fmt::from_fn(move |f| {
        items
            .clone()
            .into_iter()
            .enumerate()
            .try_for_each(|(i, item)| write!(f, "{}{item}", if i == 0 { "" } else { ", " }))
    })
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for BufferId {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "buffer{}", self.0)
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Access { buffer, index, offset, allowed, align, is_last_read, loc: _ } = self;
        let hint = if *is_last_read { " last" } else { "" };
        write!(f, "{buffer}[{index}{offset:+}] if {allowed} align {align}{hint}")
    }
}

impl Display for Group {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Group::Warp(width) => write!(f, "Warp({width})"),
            Group::Block => f.write_str("Block"),
        }
    }
}

impl Display for Input {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Input::Scalar { param, item } => write!(f, "Scalar {{ param: {param}, item: {item} }}"),
            Input::Dim(dim) => write!(f, "Dim({dim})"),
            Input::Tid(axis) => write!(f, "Tid({axis})"),
            Input::ThreadIdx(axis) => write!(f, "ThreadIdx({axis})"),
            Input::BlockIdx(axis) => write!(f, "BlockIdx({axis})"),
        }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Op::Const(constant) if constant.ty.is_float() => write!(f, "{constant} ({:#x})", constant.bits),
            Op::Const(constant) => write!(f, "{constant}"),
            Op::Input(input) => write!(f, "{input}"),
            Op::Get(var) => write!(f, "var{}", var.0),
            Op::Unary(op, a) => write!(f, "{}({a})", op.spelling()),
            Op::Binary(op, a, b) => write!(f, "{a} {} {b}", op.spelling()),
            Op::Fma(a, b, c) => write!(f, "fma({a}, {b}, {c})"),
            Op::Math(function, arguments) => write!(f, "{}({})", function.name(), list(arguments)),
            Op::Cast(a) => write!(f, "cast {a}"),
            Op::Bitcast(a) => write!(f, "bitcast {a}"),
            Op::Select(condition, a, b) => write!(f, "select({condition}, {a}, {b})"),
            Op::Check(Check { condition, site, arguments, thread }) => {
                write!(f, "check {condition} else site{}({})", site.0, list(arguments))?;
                if f.alternate() && !thread.is_empty() { write!(f, " thread({})", list(thread)) } else { Ok(()) }
            }
            Op::Atomic { op, access, operands } => {
                write!(f, "atomic {}({}) at {access}", op.spelling(), list(operands))
            }
            Op::Shuffle { mode, value, lane, width, loc: _ } => {
                write!(f, "shuffle {}({value}, {lane}) of {width}", mode.spelling())
            }
            Op::Ballot { flag, width, loc: _ } => write!(f, "ballot({flag}) of {width}"),
            Op::AssumeUniform(group, a) => write!(f, "assume {a} uniform in {group}"),
        }
    }
}

fn storage(storage: &Storage) -> impl Display {
    fmt::from_fn(move |f| match storage {
        Storage::Param(param) => write!(f, "Param({param})"),
        Storage::Shared { offset, shape, scratch } => {
            write!(f, "Shared {{ offset: {offset}, shape: [{}], scratch: {scratch} }}", list(shape))
        }
        Storage::Local { len } => write!(f, "Local {{ len: {len} }}"),
        Storage::Table(items) => write!(f, "Table[{}]", list(items.iter().map(|item| format!("{:x}", item.bits)))),
    })
}

fn piece(piece: &Piece) -> impl Display {
    fmt::from_fn(move |f| match piece {
        Piece::Text(text) => {
            f.write_str("Text(\"")?;
            text.chars().try_for_each(|c| if c == '\'' { f.write_char(c) } else { c.escape_debug().fmt(f) })?;
            f.write_str("\")")
        }
        Piece::Hole { ty, precision } => {
            let precision = precision.map_or("None".to_owned(), |places| format!("Some({places})"));
            write!(f, "Hole {{ ty: {}, precision: {precision} }}", ty.spelling())
        }
    })
}

fn message(message: &Message) -> impl Display {
    list(message.0.iter().map(piece))
}

/// The signature with `?1` for the unnamed dimension 1, since `_` does not say which it is.
fn with_numbered_dims(signature: Signature) -> Signature {
    let name = |(dim, name): (usize, &String)| if name == "_" { format!("?{dim}") } else { name.clone() };
    Signature { dims: signature.dims.iter().enumerate().map(name).collect(), ..signature }
}

/// Whether its text gives its dimensions and their order. It lacks those of an optional array that is left out.
fn tells_its_dims(signature: &Signature) -> bool {
    let text = signature.to_string();
    let mut words = text[signature.key.len()..].split(|c: char| !c.is_alphanumeric() && !"_?.".contains(c));
    signature.dims.len() <= 1 && signature.dims.iter().all(|dim| words.any(|word| word.trim_matches('.') == dim))
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let signature = if f.alternate() { with_numbered_dims(self.signature.flat()) } else { self.signature.flat() };
        writeln!(f, "{}{} {signature}", if self.unchecked { "unchecked " } else { "" }, signature.keyword())?;
        if f.alternate() && !tells_its_dims(&signature) {
            writeln!(f, "  dims {}", list(&signature.dims))?;
        }
        for (i, buffer) in self.buffers.iter().enumerate() {
            match self.is_array_variable(BufferId(i as u32)) {
                true => writeln!(f, "  buffer{i}: {} = Array", buffer.scalar)?,
                false => writeln!(f, "  buffer{i}: {} = {}", buffer.scalar, storage(&buffer.storage))?,
            }
        }
        for (i, site) in self.sites.iter().enumerate() {
            let kind = site.fault.map_or("print", Spelt::spelling);
            match site.fault {
                Some(FaultKind::Assert) | None => writeln!(f, "  site{i} = {kind} [{}]", message(&site.message))?,
                // The compiler's own messages quote local names.
                Some(FaultKind::Bounds | FaultKind::Shape | FaultKind::Division | FaultKind::Step) => {
                    writeln!(f, "  site{i} = {kind}")?
                }
            }
        }
        self.write_block(f, &self.body, 1)
    }
}

impl Kernel {
    fn write_block(&self, f: &mut Formatter, block: &[Stmt], mut depth: usize) -> fmt::Result {
        for stmt in block {
            match self.marker(stmt) {
                // A name adds no meaning to its expansion.
                Some(_) if !f.alternate() => {}
                Some((Marker::Begin(operation), operands)) => {
                    writeln!(f, "{}{}", "  ".repeat(depth), begin(operation, operands))?;
                    depth += 1;
                }
                Some((Marker::End, results)) => {
                    depth = depth.saturating_sub(1);
                    writeln!(f, "{}end({})", "  ".repeat(depth), list(results))?;
                }
                None => self.write_stmt(f, stmt, depth)?,
            }
        }
        Ok(())
    }

    fn write_stmt(&self, f: &mut Formatter, stmt: &Stmt, depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        f.write_str(&indent)?;
        self.write_head(f, stmt)?;
        for (i, nested) in stmt.blocks().enumerate().filter(|(i, nested)| *i == 0 || !nested.is_empty()) {
            f.write_str(if i == 0 { " {\n" } else { " else {\n" })?;
            self.write_block(f, nested, depth + 1)?;
            write!(f, "{indent}}}")?;
        }
        writeln!(f)
    }

    fn write_head(&self, f: &mut Formatter, stmt: &Stmt) -> fmt::Result {
        match stmt {
            _ if let Some((command, operands, _)) = self.command(stmt) => command.write(f, operands),
            Stmt::Let(value, op) => write!(f, "{value}: {} = ", self.type_of(*value)).and_then(|()| op.fmt(f)),
            Stmt::Set(var, value) => write!(f, "var{} = {value}", var.0),
            Stmt::Load { results, access } => write!(f, "{} = load {access}", list(results)),
            Stmt::Store { values, access } => write!(f, "store {} to {access}", list(values)),
            Stmt::If { condition, .. } => write!(f, "if {condition}"),
            Stmt::Loop { .. } => write!(f, "loop"),
            Stmt::For(For { counter, start, end, step, inclusive, may_wrap, unroll, body: _, loc: _ }) => {
                let (dots, wrap) = (if *inclusive { "..=" } else { ".." }, if *may_wrap { " may wrap" } else { "" });
                write!(f, "for {counter} in {start}{dots}{end} step {step}{wrap}")?;
                match unroll {
                    Unroll::Unasked => Ok(()),
                    Unroll::Fully => f.write_str(" unroll Fully"),
                    Unroll::By(factor) => write!(f, " unroll By({factor})"),
                }
            }
            Stmt::Scope { label, .. } => write!(f, "scope{}", label.0),
            Stmt::Exit { label, .. } => write!(f, "exit scope{}", label.0),
            Stmt::Sync { group, scratch_only, .. } => {
                write!(f, "sync {group}{}", if *scratch_only { " scratch" } else { "" })
            }
            Stmt::Fence => write!(f, "fence"),
            Stmt::Print { site, arguments } => write!(f, "print site{}({})", site.0, list(arguments)),
            Stmt::RequireUniform { group, values, .. } => write!(f, "require [{}] uniform in {group}", list(values)),
        }
    }
}

fn begin(Operation { name, constants, buffers, group }: &Operation, operands: &[Value]) -> String {
    let unless_empty = |is_empty: bool, text: String| if is_empty { String::new() } else { text };
    let constants = unless_empty(constants.is_empty(), format!("<{}>", list(constants)));
    let buffers = unless_empty(buffers.is_empty(), format!("[{}]", list(buffers)));
    let group = unless_empty(*group == Group::Warp(1), format!(" in {group}"));
    format!("begin {name}{constants}{buffers}({}){group}", list(operands))
}
