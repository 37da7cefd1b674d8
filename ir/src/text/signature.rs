//! Reading a kernel's first line, which is its signature as Kern source with every operand in parentheses.

use super::scanner::{Parsed, Scanner};
use crate::{
    ArrayMode, BinaryOp, Constant, Element, Form, Node, Param, ParamKind, Scalar, Shape, Signature, Symbol, Term,
};

/// How deep a term or a type may nest.
const DEEPEST: usize = 200;

/// Reads what follows `kernel`. `dims` are the dimensions in order, if the text lists them.
pub fn read(line: &mut Scanner, dims: &[String]) -> Parsed<Signature> {
    // A term may name a later parameter, so a first reading only learns their names and types.
    let mut ahead = *line;
    let first = Reader::new(dims, None).signature(&mut ahead)?;
    Reader::new(dims, Some(&first.params)).signature(line)
}

/// A dimension's name, or `?1` for the unnamed dimension 1.
pub fn dim_name(line: &mut Scanner) -> Parsed<String> {
    if line.eat("?") { Ok(format!("?{}", line.word("a number")?)) } else { dotted(line, "a name") }
}

/// A name, which for a part of a struct or of a layout has dots in it.
fn dotted(line: &mut Scanner, what: &str) -> Parsed<String> {
    let mut name = line.word(what)?.to_owned();
    while line.eat(".") {
        name.extend([".", line.word("a field")?]);
    }
    Ok(name)
}

struct Reader<'p> {
    signature: Signature,
    /// All the parameters, in the second reading.
    params: Option<&'p [Param]>,
    depth: usize,
}

/// An integer takes its type from the other operand.
#[derive(Clone, Copy)]
enum Operand<'t> {
    Term(Term),
    Integer(Scanner<'t>),
}

impl<'p> Reader<'p> {
    fn new(dims: &[String], params: Option<&'p [Param]>) -> Reader<'p> {
        Reader { signature: Signature { dims: dims.to_vec(), ..Signature::default() }, params, depth: 0 }
    }

    fn signature(mut self, line: &mut Scanner) -> Parsed<Signature> {
        self.signature.key = line.word("the kernel's name")?.to_owned();
        line.expect("(")?;
        self.signature.params = line.until(")", |line| self.param(line))?;
        self.signature.form = self.form(line)?;
        if line.eat("requires") {
            self.signature.requires = Some(line.between("(", |line| self.typed(line, Scalar::Bool), ")")?);
        }
        line.end()?;
        self.signature.dims.iter_mut().filter(|name| name.starts_with('?')).for_each(|name| *name = "_".to_owned());
        Ok(self.signature)
    }

    fn param(&mut self, line: &mut Scanner) -> Parsed<Param> {
        let name = dotted(line, "a parameter")?;
        line.expect(":")?;
        let mode = line.word_as(|word| match word {
            "mut" => Some(ArrayMode::Mut),
            "out" => Some(ArrayMode::Out { fill: None }),
            _ => None,
        });
        let element = element(line)?;
        let initial =
            |line: &mut Scanner| line.eat("=").then(|| value(line, element.scalar, &element.shape)).transpose();
        if mode.is_none() && !line.sees("[") {
            let kind = ParamKind::Value { default: initial(line)? };
            return Ok(Param { name, element, kind });
        }
        line.expect("[")?;
        let mut mode = mode.unwrap_or(ArrayMode::Read);
        let declares = !matches!(mode, ArrayMode::Out { .. });
        let shape = if line.eat("..") {
            let len = self.axis(line, declares)?;
            line.expect("]").map(|()| Shape::AnyRank(len))?
        } else {
            Shape::Dims(line.until("]", |line| self.axis(line, declares))?)
        };
        if let ArrayMode::Out { fill } = &mut mode {
            *fill = initial(line)?;
        }
        Ok(Param { name, element, kind: ParamKind::Array { mode, shape } })
    }

    /// An array's length along one axis. Where it `declares`, a `_` alone is a new dimension.
    fn axis(&mut self, line: &mut Scanner, declares: bool) -> Parsed<Term> {
        let mut ahead = *line;
        if declares && ahead.eat("_") && (ahead.eat(",") || ahead.eat("]")) {
            line.expect("_")?;
            return Ok(self.new_dim("_".to_owned()));
        }
        self.typed(line, Scalar::I64)
    }

    fn new_dim(&mut self, name: String) -> Term {
        self.signature.dims.push(name);
        self.symbol(Symbol::Dim(self.signature.dims.len() as u32 - 1), Scalar::I64)
    }

    fn symbol(&mut self, symbol: Symbol, ty: Scalar) -> Term {
        self.signature.formulas.add(Node::Symbol(symbol), ty)
    }

    fn form(&mut self, line: &mut Scanner) -> Parsed<Form> {
        if line.eat("threads") {
            return axes(line, |line| self.typed(line, Scalar::I64)).map(Form::Flat);
        }
        if !line.eat("grid") {
            return Err(line.expected("`threads` or `grid`"));
        }
        let grid = axes(line, |line| self.typed(line, Scalar::I64))?;
        line.expect("block")?;
        let (start, block) = (*line, axes(line, Scanner::number::<u32>)?);
        if !(1..=1024).contains(&block.iter().fold(1u32, |product, extent| product.saturating_mul(*extent))) {
            return Err(start.error("a block has from 1 to 1024 threads"));
        }
        let one = self.signature.formulas.constant(1i64);
        Ok(Form::Blocks {
            grid: std::array::from_fn(|axis| grid.get(axis).copied().unwrap_or(one)),
            block: std::array::from_fn(|axis| block.get(axis).copied().unwrap_or(1)),
        })
    }

    fn typed(&mut self, line: &mut Scanner, ty: Scalar) -> Parsed<Term> {
        let (start, term) = (*line, self.term(line)?);
        self.coerce(term, ty, &start)
    }

    fn coerce(&mut self, operand: Operand, ty: Scalar, place: &Scanner) -> Parsed<Term> {
        match operand {
            // The first reading knows no types.
            _ if self.params.is_none() => Ok(self.signature.formulas.constant(Constant::zero(ty))),
            Operand::Integer(mut literal) => Ok(self.signature.formulas.constant(literal.constant(ty)?)),
            Operand::Term(term) => match self.signature.formulas.type_of(term) {
                found if found == ty => Ok(term),
                found => Err(place.error(format!("expected a term of type `{ty}`, but this is `{found}`"))),
            },
        }
    }

    /// The type of the first operand that has one. Integers alone are `i64`, unless only `u64` holds them.
    fn common_type(&self, operands: &[Operand]) -> Scalar {
        let own = |operand: &Operand| match *operand {
            Operand::Term(term) => Some(self.signature.formulas.type_of(term)),
            Operand::Integer(mut literal) => literal.number::<i64>().is_err().then_some(Scalar::U64),
        };
        operands.iter().find_map(own).unwrap_or(Scalar::I64)
    }

    fn pair(&mut self, operands: [Operand; 2], place: &Scanner) -> Parsed<(Term, Term, Scalar)> {
        let ty = self.common_type(&operands);
        Ok((self.coerce(operands[0], ty, place)?, self.coerce(operands[1], ty, place)?, ty))
    }

    fn term<'t>(&mut self, line: &mut Scanner<'t>) -> Parsed<Operand<'t>> {
        if self.depth == DEEPEST {
            return Err(line.error(format!("this is nested past the limit of {DEEPEST}")));
        }
        self.depth += 1;
        let (start, left) = (*line, self.operand(line)?);
        let term = if line.eat("as") {
            let inner = self.coerce(left, self.common_type(&[left]), &start)?;
            let (place, ty) = (*line, line.scalar()?);
            if !ty.is_int() {
                return Err(place.expected("an integer type"));
            }
            Operand::Term(self.signature.formulas.add(Node::Cast(inner), ty))
        } else if let Some(op) = infix(line) {
            let (place, right) = (*line, self.operand(line)?);
            let (a, b, _) = self.pair([left, right], &place)?;
            Operand::Term(self.signature.formulas.binary(op, a, b))
        } else {
            left
        };
        self.depth -= 1;
        Ok(term)
    }

    fn operand<'t>(&mut self, line: &mut Scanner<'t>) -> Parsed<Operand<'t>> {
        let start = *line;
        if line.eat("(") {
            let inner = self.term(line)?;
            return line.expect(")").map(|()| inner);
        }
        if line.number::<i128>().is_ok() {
            return Ok(Operand::Integer(start));
        }
        if let Some(truth) = line.word_as(|word| word.parse::<bool>().ok()) {
            return Ok(Operand::Term(self.signature.formulas.constant(truth)));
        }
        let name = dim_name(line).map_err(|_| start.expected("a term"))?;
        if line.eat("(") { self.call(&name, line, &start) } else { self.named(name, &start) }.map(Operand::Term)
    }

    fn call(&mut self, function: &str, line: &mut Scanner, start: &Scanner) -> Parsed<Term> {
        let node: fn(Term, Term) -> Node = match function {
            "min" => |a, b| Node::Binary(BinaryOp::Min, a, b),
            "max" => |a, b| Node::Binary(BinaryOp::Max, a, b),
            "div_ceil" => Node::DivCeil,
            _ => return Err(start.expected("`min`, `max` or `div_ceil`")),
        };
        let first = self.term(line)?;
        let (place, second) = line.between(",", |line| Ok((*line, self.term(line)?)), ")")?;
        let (a, b, ty) = self.pair([first, second], &place)?;
        Ok(self.signature.formulas.add(node(a, b), ty))
    }

    /// A parameter or a dimension, which its first mention declares.
    fn named(&mut self, name: String, start: &Scanner) -> Parsed<Term> {
        if let Some((at, param)) = (0..).zip(self.params.unwrap_or_default()).find(|(_, param)| param.name == name) {
            let Element { scalar, shape } = &param.element;
            if !matches!(param.kind, ParamKind::Value { .. }) || !shape.is_empty() || scalar.is_float() {
                return Err(start.error(format!("`{name}` is not an integer or a `bool`")));
            }
            return Ok(self.symbol(Symbol::Param(at), *scalar));
        }
        let dims: Vec<u32> =
            (0..).zip(&self.signature.dims).filter(|(_, dim)| **dim == name).map(|(at, _)| at).collect();
        match dims[..] {
            [dim] => Ok(self.symbol(Symbol::Dim(dim), Scalar::I64)),
            [] if name != "_" => Ok(self.new_dim(name)),
            _ => Err(start.error("this could be several dimensions; number the unnamed ones as `?0`, `?1` and so on")),
        }
    }
}

fn infix(line: &mut Scanner) -> Option<BinaryOp> {
    let logical = [("&&", BinaryOp::And), ("||", BinaryOp::Or)].into_iter().find(|(symbol, _)| line.eat(symbol));
    logical.map(|(_, op)| op).or_else(|| line.spelt())
}

/// One to three items in parentheses.
fn axes<'t, T>(line: &mut Scanner<'t>, item: impl FnMut(&mut Scanner<'t>) -> Parsed<T>) -> Parsed<Vec<T>> {
    let (start, items) = (*line, line.between("(", |line| line.separated(item), ")")?);
    if items.len() > 3 { Err(start.error("a launch has at most 3 axes")) } else { Ok(items) }
}

/// A type such as `[[f32; 2]; 3]`.
fn element(line: &mut Scanner) -> Parsed<Element> {
    let start = *line;
    let rank = (0..DEEPEST).take_while(|_| line.eat("[")).count();
    let scalar = line.scalar()?;
    let mut shape = (0..rank).map(|_| line.between(";", Scanner::number, "]")).collect::<Parsed<Vec<u32>>>()?;
    shape.reverse();
    match shape.iter().try_fold(1u32, |count, len| count.checked_mul(*len)) {
        Some(_) => Ok(Element { scalar, shape }),
        None => Err(start.error("this type has too many scalars")),
    }
}

/// The scalars of a value of this shape.
fn value(line: &mut Scanner, ty: Scalar, shape: &[u32]) -> Parsed<Vec<Constant>> {
    let start = *line;
    match shape {
        [] if line.eat("bitcast") => {
            let suffix = format!("u{}", ty.bits());
            Ok(vec![line.between(&format!(":: < {ty} > ("), |line| line.bits(ty, "0x", &suffix), ")")?])
        }
        [] => Ok(vec![line.constant(ty)?]),
        [len, inner @ ..] => {
            line.expect("[")?;
            let items = line.until("]", |line| value(line, ty, inner))?;
            let fits = items.len() == *len as usize || items.is_empty() && shape.contains(&0);
            if fits {
                Ok(items.concat())
            } else {
                Err(start.error(format!("expected {len} items, but found {}", items.len())))
            }
        }
    }
}
