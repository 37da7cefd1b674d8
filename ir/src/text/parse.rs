//! Reading a kernel from its text, which has one declaration or statement a line.
//!
//! A variable has the type of its first use, a load that of its buffer, and a counter that of its start. Each statement
//! gets its line as its place, so a fault points into the text.

use std::str::FromStr;
use std::sync::Arc;

use super::scanner::{ParseError, Parsed, Scanner};
use super::signature;
use crate::named::Marker;
use crate::{
    Access, Block, Buffer, BufferId, Check, Constant, Dialect, FaultKind, For, Group, Input, Kernel, Label, Loc,
    MathFn, Message, Op, Operation, Piece, Place, Scalar, Site, SiteId, Source, Stmt, Storage, Unroll, Value, Var,
};

/// The greatest number of a value, variable or label, since their tables are dense.
const GREATEST_NUMBER: u32 = 1 << 24;
/// A little more than lowering and the optimiser can make.
const DEEPEST: usize = 1200;

/// Reads either form that a kernel prints, and verifies it.
impl FromStr for Kernel {
    type Err = ParseError;

    fn from_str(text: &str) -> Parsed<Kernel> {
        let lines = (1..).zip(text.lines()).map(|(number, line)| Scanner::new(number, line));
        let mut lines = lines.filter(|line| !line.is_at_end()).peekable();
        let mut first = lines.next().unwrap_or(Scanner::new(1, &text[..0]));
        let mut parser = Parser { text, ..Parser::default() };
        parser.place(&first);
        parser.kernel.unchecked = first.eat("unchecked");
        first.expect("kernel")?;
        let mut dims = Vec::new();
        if let Some(mut line) = lines.next_if(|line| line.sees("dims")) {
            line.expect("dims")?;
            dims = line.separated(signature::dim_name)?;
            line.end()?;
        }
        parser.kernel.signature = signature::read(&mut first, &dims)?;
        for mut line in lines {
            parser.line(&mut line)?;
            line.end()?;
        }
        parser.finish()
    }
}

#[derive(Default)]
struct Parser<'t> {
    text: &'t str,
    kernel: Kernel,
    /// The kernel's first line, and then each statement's.
    places: Vec<Place>,
    /// The type of each variable that has been used.
    vars: Vec<Option<Scalar>>,
    block: Block,
    /// The statements that `block` is in, outermost first.
    open: Vec<Open>,
}

struct Open {
    stmt: Stmt,
    loc: Loc,
    is_in_else: bool,
    /// The statements before it.
    before: Block,
}

impl Parser<'_> {
    fn place(&mut self, line: &Scanner) -> Loc {
        let start = (line.text.as_ptr().addr() - self.text.as_ptr().addr()) as u32;
        let indent = (line.text.len() - line.text.trim_start().len()) as u32;
        let (start, end) = (start + indent, start + line.text.len() as u32);
        self.places.push(Place { file: 0, start, end, line: line.line, column: line.column(), caller: None });
        Loc(self.places.len() as u32 - 1)
    }

    fn finish(mut self) -> Parsed<Kernel> {
        let places = Arc::new(self.places);
        let error = |place: &Place, message: &str| ParseError {
            line: place.line,
            column: place.column,
            message: message.to_owned(),
        };
        if let Some(open) = self.open.last() {
            return Err(error(&places[open.loc.index()], "this block is never closed"));
        }
        let path = format!("{}.ir", self.kernel.signature.key);
        let source = Source { portable_path: path.clone(), path, text: self.text.into(), standard: false };
        (self.kernel.places, self.kernel.sources) = (places.clone(), Arc::new(vec![source]));
        self.kernel.vars = self.vars.iter().map(|ty| ty.unwrap_or(Scalar::Bool)).collect();
        self.kernel.body = self.block;
        match self.kernel.first_invalid(Dialect::Any) {
            Some(invalid) => Err(error(&places[1 + invalid.number], invalid.rule)),
            None => Ok(self.kernel),
        }
    }

    fn line(&mut self, line: &mut Scanner) -> Parsed<()> {
        let start = *line;
        if let Some(number) = line.numbered("buffer") {
            in_order(&start, "buffer", number, self.kernel.buffers.len())?;
            return self.declare_buffer(line);
        }
        if let Some(number) = line.numbered("site") {
            in_order(&start, "site", number, self.kernel.sites.len())?;
            return self.declare_site(line);
        }
        if line.eat("}") {
            return self.close(line, &start);
        }
        let loc = self.place(line);
        let stmt = self.stmt(line, loc)?;
        if stmt.blocks().next().is_none() {
            self.block.push(stmt);
            return Ok(());
        }
        if self.open.len() == DEEPEST {
            return Err(start.error(format!("this is nested past the limit of {DEEPEST}")));
        }
        self.open.push(Open { stmt, loc, is_in_else: false, before: std::mem::take(&mut self.block) });
        line.expect("{")
    }

    fn close(&mut self, line: &mut Scanner, start: &Scanner) -> Parsed<()> {
        let mut open = self.open.pop().ok_or_else(|| start.error("no block is open"))?;
        if let Some(block) = open.stmt.blocks_mut().nth(open.is_in_else.into()) {
            *block = std::mem::take(&mut self.block);
        }
        if matches!(open.stmt, Stmt::If { .. }) && !open.is_in_else && line.eat("else") {
            self.open.push(Open { is_in_else: true, ..open });
            return line.expect("{");
        }
        self.block = open.before;
        self.block.push(open.stmt);
        Ok(())
    }

    fn declare_buffer(&mut self, line: &mut Scanner) -> Parsed<()> {
        let scalar = line.between(":", Scanner::scalar, "=")?;
        let (start, mut name) = (*line, String::new());
        let storage = if line.eat("Param") {
            let number: u32 = line.between("(", Scanner::number, ")")?;
            let param =
                self.kernel.signature.params.get(number as usize).filter(|param| {
                    matches!(param.kind, crate::ParamKind::Array { .. }) && param.element.scalar == scalar
                });
            name.clone_from(
                &param.ok_or_else(|| start.error(format!("parameter {number} is no array of `{scalar}`")))?.name,
            );
            Storage::Param(number)
        } else if line.eat("Shared") {
            let offset: u32 = line.between("{ offset :", Scanner::number, ", shape : [")?;
            let shape = line.until("]", Scanner::number)?;
            let bytes = shape.iter().try_fold(scalar.bytes(), |bytes, len| bytes.checked_mul(*len));
            if bytes.and_then(|bytes| bytes.checked_add(offset)).is_none() || !offset.is_multiple_of(16) {
                return Err(start.error("a shared buffer starts at a multiple of 16 bytes, and ends within 4 GiB"));
            }
            let scratch = line.between(", scratch :", |line| line.constant(Scalar::Bool), "}")?.as_bool();
            Storage::Shared { offset, shape, scratch }
        } else if line.eat("Local") {
            Storage::Local { len: line.between("{ len :", Scanner::number, "}")? }
        } else if line.eat("Table") {
            line.expect("[")?;
            Storage::Table(line.until("]", |line| line.bits(scalar, "", ""))?.into())
        } else {
            return Err(line.expected("`Param`, `Shared`, `Local` or `Table`"));
        };
        self.kernel.buffers.push(Buffer { name, scalar, storage });
        Ok(())
    }

    fn declare_site(&mut self, line: &mut Scanner) -> Parsed<()> {
        line.expect("=")?;
        let fault = if line.eat("print") { None } else { Some(line.one_of()?) };
        let mut message = Message::default();
        if matches!(fault, None | Some(FaultKind::Assert)) {
            line.expect("[")?;
            message.0 = line.until("]", piece)?;
        }
        self.kernel.sites.push(Site { fault, message, loc: Loc::KERNEL });
        Ok(())
    }

    fn value(&mut self, line: &mut Scanner) -> Parsed<Value> {
        let value = Value(handle(line, "v", "a value such as `v0`")?);
        let count = self.kernel.values.len().max(value.index() + 1);
        self.kernel.values.resize(count, Scalar::Bool);
        Ok(value)
    }

    /// Values in parentheses.
    fn arguments(&mut self, line: &mut Scanner) -> Parsed<Vec<Value>> {
        line.expect("(")?;
        line.until(")", |line| self.value(line))
    }

    fn operands<const N: usize>(&mut self, line: &mut Scanner) -> Parsed<[Value; N]> {
        let (start, values) = (*line, self.arguments(line)?);
        values[..].try_into().map_err(|_| start.error(format!("this takes {N} operands, but has {}", values.len())))
    }

    fn var(&mut self, number: u32, ty: Scalar) -> Var {
        self.vars.resize(self.vars.len().max(number as usize + 1), None);
        self.vars[number as usize].get_or_insert(ty);
        Var(number)
    }

    fn label(&mut self, line: &mut Scanner) -> Parsed<Label> {
        let number = handle(line, "scope", "a label such as `scope0`")?;
        self.kernel.labels = self.kernel.labels.max(number + 1);
        Ok(Label(number))
    }

    fn buffer(&self, line: &mut Scanner) -> Parsed<BufferId> {
        declared(line, "buffer", self.kernel.buffers.len()).map(BufferId)
    }

    /// A site and its arguments. The text lacks the compiler's own messages, so such a one only lists them.
    fn site(&mut self, line: &mut Scanner, loc: Loc) -> Parsed<(SiteId, Vec<Value>)> {
        let (id, arguments) = (SiteId(declared(line, "site", self.kernel.sites.len())?), self.arguments(line)?);
        let types = arguments.iter().map(|argument| self.kernel.type_of(*argument));
        let hole =
            |message: Message, ty| message.text(" ").hole(if ty == Scalar::I32 { Scalar::I64 } else { ty }, None);
        let listing = types.fold(Message::default().text("a check failed:"), hole);
        let site = &mut self.kernel.sites[id.index()];
        if site.loc == Loc::KERNEL {
            site.loc = loc;
            if !matches!(site.fault, None | Some(FaultKind::Assert)) {
                site.message = listing;
            }
        }
        Ok((id, arguments))
    }

    fn access(&mut self, line: &mut Scanner, loc: Loc) -> Parsed<Access> {
        let buffer = self.buffer(line)?;
        let (index, offset) = line.between("[", |line| Ok((self.value(line)?, line.number()?)), "]")?;
        let allowed = line.between("if", |line| self.value(line), "align")?;
        Ok(Access { buffer, index, offset, allowed, align: line.number()?, is_last_read: line.eat("last"), loc })
    }

    fn stmt(&mut self, line: &mut Scanner, loc: Loc) -> Parsed<Stmt> {
        let (start, body) = (*line, Block::new());
        if is_next(*line, "v") {
            return self.definition(line, loc);
        }
        if is_next(*line, "var") {
            let number = handle(line, "var", "a variable")?;
            line.expect("=")?;
            let value = self.value(line)?;
            return Ok(Stmt::Set(self.var(number, self.kernel.type_of(value)), value));
        }
        if is_next(*line, "scope") {
            return Ok(Stmt::Scope { label: self.label(line)?, body });
        }
        Ok(match line.word("a statement")? {
            "store" => {
                let values = line.separated(|line| self.value(line))?;
                line.expect("to")?;
                Stmt::Store { values, access: self.access(line, loc)? }
            }
            "if" => Stmt::If { condition: self.value(line)?, then: body, otherwise: Block::new(), loc },
            "loop" => Stmt::Loop { body, loc },
            "for" => Stmt::For(self.for_loop(line, loc)?),
            "exit" => Stmt::Exit { label: self.label(line)?, loc },
            "sync" => Stmt::Sync { group: group(line)?, scratch_only: line.eat("scratch"), loc },
            "fence" => Stmt::Fence,
            "print" => self.site(line, loc).map(|(site, arguments)| Stmt::Print { site, arguments })?,
            "require" => {
                let values = line.between("[", |line| line.until("]", |line| self.value(line)), "uniform in")?;
                Stmt::RequireUniform { group: group(line)?, values, loc }
            }
            "begin" => self.begin(line, loc)?,
            "end" => self.arguments(line).map(|results| self.kernel.new_marker(Marker::End, results, loc))?,
            _ => return Err(start.expected("a statement")),
        })
    }

    fn definition(&mut self, line: &mut Scanner, loc: Loc) -> Parsed<Stmt> {
        let results = line.separated(|line| self.value(line))?;
        if let [result] = results[..]
            && line.sees(":")
        {
            let ty = line.between(":", Scanner::scalar, "=")?;
            self.kernel.values[result.index()] = ty;
            return Ok(Stmt::Let(result, self.op(line, ty, loc)?));
        }
        if line.expect("= load").is_err() {
            return Err(line.expected("a type before the `=`, or `= load`"));
        }
        let access = self.access(line, loc)?;
        let scalar = self.kernel.buffer(access.buffer).scalar;
        results.iter().for_each(|result| self.kernel.values[result.index()] = scalar);
        Ok(Stmt::Load { results, access })
    }

    fn for_loop(&mut self, line: &mut Scanner, loc: Loc) -> Parsed<For> {
        let counter = self.value(line)?;
        let start = line.between("in", |line| self.value(line), "..")?;
        let (inclusive, end) = (line.eat("="), self.value(line)?);
        line.expect("step")?;
        let step = self.value(line)?;
        let may_wrap = line.eat("may") && line.expect("wrap").map(|()| true)?;
        let unroll = match line.eat("unroll") {
            false => Unroll::Unasked,
            true if line.eat("Fully") => Unroll::Fully,
            true => Unroll::By(line.between("By (", Scanner::number, ")")?),
        };
        self.kernel.values[counter.index()] = self.kernel.type_of(start);
        Ok(For { counter, start, end, step, inclusive, may_wrap, unroll, body: Block::new(), loc })
    }

    fn begin(&mut self, line: &mut Scanner, loc: Loc) -> Parsed<Stmt> {
        let mut operation = Operation::new(line.word("the operation's name")?);
        if line.eat("<") {
            operation.constants = line.until(">", Scanner::number)?;
        }
        if line.eat("[") {
            operation.buffers = line.until("]", |line| self.buffer(line))?;
        }
        let operands = self.arguments(line)?;
        if line.eat("in") {
            operation.group = group(line)?;
        }
        Ok(self.kernel.new_marker(Marker::Begin(operation), operands, loc))
    }

    fn op(&mut self, line: &mut Scanner, ty: Scalar, loc: Loc) -> Parsed<Op> {
        if is_next(*line, "v") {
            let a = self.value(line)?;
            return Ok(Op::Binary(line.one_of()?, a, self.value(line)?));
        }
        if is_next(*line, "var") {
            return Ok(Op::Get(self.var(handle(line, "var", "a variable")?, ty)));
        }
        if let Some(op) = line.spelt() {
            return self.operands(line).map(|[a]| Op::Unary(op, a));
        }
        if let Some(function) = line.word_as(|word| MathFn::ALL.iter().find(|function| function.name() == word)) {
            return Ok(Op::Math(*function, self.arguments(line)?));
        }
        let start = *line;
        let axis = |input: fn(u32) -> Input, line: &mut Scanner| {
            line.between("(", Scanner::number, ")").map(input).map(Op::Input)
        };
        Ok(match line.word("an operation").unwrap_or_default() {
            "Scalar" => {
                let param = line.between("{ param :", Scanner::number, ",")?;
                Op::Input(Input::Scalar { param, item: line.between("item :", Scanner::number, "}")? })
            }
            "Dim" => axis(Input::Dim, line)?,
            "Tid" => axis(Input::Tid, line)?,
            "ThreadIdx" => axis(Input::ThreadIdx, line)?,
            "BlockIdx" => axis(Input::BlockIdx, line)?,
            "fma" => self.operands(line).map(|[a, b, c]| Op::Fma(a, b, c))?,
            "select" => self.operands(line).map(|[condition, a, b]| Op::Select(condition, a, b))?,
            "cast" => Op::Cast(self.value(line)?),
            "bitcast" => Op::Bitcast(self.value(line)?),
            "check" => {
                let condition = self.value(line)?;
                line.expect("else")?;
                let (site, arguments) = self.site(line, loc)?;
                let thread = if line.eat("thread") { self.arguments(line)? } else { Vec::new() };
                Op::Check(Check { condition, site, arguments, thread })
            }
            "atomic" => {
                let (op, operands) = (line.one_of()?, self.arguments(line)?);
                line.expect("at")?;
                Op::Atomic { op, access: self.access(line, loc)?, operands }
            }
            "shuffle" => {
                let (mode, [value, lane]) = (line.one_of()?, self.operands(line)?);
                line.expect("of")?;
                Op::Shuffle { mode, value, lane, width: line.number()?, loc }
            }
            "ballot" => {
                let [flag] = self.operands(line)?;
                line.expect("of")?;
                Op::Ballot { flag, width: line.number()?, loc }
            }
            "assume" => {
                let value = self.value(line)?;
                line.expect("uniform in")?;
                Op::AssumeUniform(group(line)?, value)
            }
            "true" | "false" | "inf" | "nan" => Op::Const(constant(line, start, ty)?),
            word if word.starts_with(char::is_alphabetic) => return Err(start.expected("an operation")),
            _ => Op::Const(constant(line, start, ty)?),
        })
    }
}

/// Reads a constant from `start`. A float's bits may follow it, and must then be of the same number.
fn constant<'t>(line: &mut Scanner<'t>, start: Scanner<'t>, ty: Scalar) -> Parsed<Constant> {
    *line = start;
    let written = line.constant(ty)?;
    if !ty.is_float() || line.is_at_end() {
        return Ok(written);
    }
    let exact = line.between("(", |line| line.bits(ty, "0x", ""), ")")?;
    if exact.to_string() == written.to_string() {
        Ok(exact)
    } else {
        Err(start.error(format!("this is {written}, but its bits are those of {exact}")))
    }
}

fn is_next(mut line: Scanner, prefix: &str) -> bool {
    line.numbered(prefix).is_some()
}

fn handle(line: &mut Scanner, prefix: &str, what: &str) -> Parsed<u32> {
    let start = *line;
    match line.numbered(prefix) {
        Some(number @ ..=GREATEST_NUMBER) => Ok(number),
        Some(_) => Err(start.error(format!("this number is past the limit of {GREATEST_NUMBER}"))),
        None => Err(start.expected(what)),
    }
}

/// One of the first `count` buffers or sites.
fn declared(line: &mut Scanner, prefix: &str, count: usize) -> Parsed<u32> {
    let (start, number) = (*line, handle(line, prefix, &format!("a {prefix} such as `{prefix}0`"))?);
    if (number as usize) < count { Ok(number) } else { Err(start.error(format!("`{prefix}{number}` is not declared"))) }
}

fn in_order(line: &Scanner, prefix: &str, number: u32, count: usize) -> Parsed<()> {
    if number as usize == count { Ok(()) } else { Err(line.expected(&format!("`{prefix}{count}` next"))) }
}

fn group(line: &mut Scanner) -> Parsed<Group> {
    if line.eat("Block") {
        Ok(Group::Block)
    } else if line.eat("Warp") {
        line.between("(", Scanner::number, ")").map(Group::Warp)
    } else {
        Err(line.expected("`Block` or `Warp`"))
    }
}

fn piece(line: &mut Scanner) -> Parsed<Piece> {
    if line.eat("Text") {
        return line.between("(", Scanner::quoted, ")").map(Piece::Text);
    }
    if !line.eat("Hole") {
        return Err(line.expected("`Text` or `Hole`"));
    }
    let ty = line.between("{ ty :", Scanner::one_of, ", precision :")?;
    let precision = if line.eat("None") { None } else { Some(line.between("Some (", Scanner::number, ")")?) };
    line.expect("}").map(|()| Piece::Hole { ty, precision })
}
