//! The IR as text. It is also what a kernel's digest covers, so it holds all meaning and no place or local name.

use std::fmt::{self, Display, Formatter};

use crate::*;

impl BinaryOp {
    /// The operator in Kern and in C, or else the function's name.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Sub => "-",
            Self::Mul => "*",
            Self::MulHi => "mul_hi",
            Self::Div => "/",
            Self::Rem => "%",
            Self::And => "&",
            Self::Or => "|",
            Self::Xor => "^",
            Self::Shl => "<<",
            Self::Shr => ">>",
            Self::Min => "min",
            Self::Max => "max",
            Self::Eq => "==",
            Self::Ne => "!=",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Below => "below",
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Access { buffer, index, offset, allowed, align, is_last_read, .. } = self;
        let hint = if *is_last_read { " last" } else { "" };
        write!(f, "buffer{}[{index}{offset:+}] if {allowed} align {align}{hint}", buffer.0)
    }
}

struct List<'a>(&'a [Value]);

impl Display for List<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(i, value)| write!(f, "{}{value}", if i == 0 { "" } else { ", " }))
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Op::Const(constant) if constant.ty.is_float() => write!(f, "{constant} ({:#x})", constant.bits),
            Op::Const(constant) => write!(f, "{constant}"),
            Op::Input(input) => write!(f, "{input:?}"),
            Op::Get(var) => write!(f, "var{}", var.0),
            Op::Unary(op, a) => write!(f, "{op:?}({a})"),
            Op::Binary(op, a, b) => write!(f, "{a} {} {b}", op.symbol()),
            Op::Fma(a, b, c) => write!(f, "fma({a}, {b}, {c})"),
            Op::Math(function, arguments) => write!(f, "{}({})", function.name(), List(arguments)),
            Op::Cast(a) => write!(f, "cast {a}"),
            Op::Bitcast(a) => write!(f, "bitcast {a}"),
            Op::Select(condition, a, b) => write!(f, "select({condition}, {a}, {b})"),
            Op::Check(Check { condition, site, arguments, .. }) => {
                write!(f, "check {condition} else site{}({})", site.0, List(arguments))
            }
            Op::Atomic { op, access, operands } => write!(f, "atomic {op:?}({}) at {access}", List(operands)),
            Op::Shuffle { mode, value, lane, width, .. } => write!(f, "shuffle {mode:?}({value}, {lane}) of {width}"),
            Op::Ballot { flag, width, .. } => write!(f, "ballot({flag}) of {width}"),
            Op::AssumeUniform(group, a) => write!(f, "assume {a} uniform in {group:?}"),
        }
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{}kernel {}", if self.unchecked { "unchecked " } else { "" }, self.signature)?;
        for (i, buffer) in self.buffers.iter().enumerate() {
            write!(f, "  buffer{i}: {} = ", buffer.scalar)?;
            match &buffer.storage {
                Storage::Table(items) => writeln!(f, "Table{:x?}", items.iter().map(|c| c.bits).collect::<Vec<_>>())?,
                storage => writeln!(f, "{storage:?}")?,
            }
        }
        for (i, site) in self.sites.iter().enumerate() {
            match site.fault {
                Some(FaultKind::Assert) => writeln!(f, "  site{i} = assert {:?}", site.message.0)?,
                None => writeln!(f, "  site{i} = print {:?}", site.message.0)?,
                // The compiler's own messages quote local names.
                Some(kind) => writeln!(f, "  site{i} = {kind:?}")?,
            }
        }
        self.write_block(f, &self.body, 1)
    }
}

impl Kernel {
    fn write_block(&self, f: &mut Formatter, block: &[Stmt], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for stmt in block {
            f.write_str(&indent)?;
            self.write_head(f, stmt)?;
            for (i, nested) in stmt.blocks().enumerate().filter(|(i, nested)| *i == 0 || !nested.is_empty()) {
                f.write_str(if i == 0 { " {\n" } else { " else {\n" })?;
                self.write_block(f, nested, depth + 1)?;
                write!(f, "{indent}}}")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    fn write_head(&self, f: &mut Formatter, stmt: &Stmt) -> fmt::Result {
        match stmt {
            Stmt::Let(value, op) => write!(f, "{value}: {} = {op}", self.type_of(*value)),
            Stmt::Set(var, value) => write!(f, "var{} = {value}", var.0),
            Stmt::Load { results, access } => write!(f, "{} = load {access}", List(results)),
            Stmt::Store { values, access } => write!(f, "store {} to {access}", List(values)),
            Stmt::If { condition, .. } => write!(f, "if {condition}"),
            Stmt::Loop { .. } => write!(f, "loop"),
            Stmt::For(For { counter, start, end, step, inclusive, may_wrap, unroll, .. }) => {
                let (dots, wrap) = (if *inclusive { "..=" } else { ".." }, if *may_wrap { " may wrap" } else { "" });
                write!(f, "for {counter} in {start}{dots}{end} step {step}{wrap}")?;
                if *unroll == Unroll::Unasked { Ok(()) } else { write!(f, " unroll {unroll:?}") }
            }
            Stmt::Scope { label, .. } => write!(f, "scope{}", label.0),
            Stmt::Exit { label, .. } => write!(f, "exit scope{}", label.0),
            Stmt::Sync { group, scratch_only, .. } => {
                write!(f, "sync {group:?}{}", if *scratch_only { " scratch" } else { "" })
            }
            Stmt::Fence => write!(f, "fence"),
            Stmt::Print { site, arguments } => write!(f, "print site{}({})", site.0, List(arguments)),
            Stmt::RequireUniform { group, values, .. } => write!(f, "require [{}] uniform in {group:?}", List(values)),
        }
    }
}
