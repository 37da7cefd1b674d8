//! What a tree means: its values, and the order of its effects.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::generate::{MEMORY, Program, zero_memory};
use super::number::{Number, Scalar};
use super::tree::{Expr, Signature};

/// The program's results, unless it uses a name that it does not declare.
pub fn run(program: &Program) -> Option<Vec<i128>> {
    let (mut frame, zero) = (Frame::default(), zero_memory(program.memory));
    frame.values.extend(program.inputs.iter().map(|&(name, value)| (name, Value::Number(value))));
    let memory = frame.evaluate(&zero).ok()?;
    frame.values.insert(MEMORY, memory);
    program.items.iter().chain(&program.body).try_for_each(|statement| frame.evaluate(statement).map(drop)).ok()?;
    Some(frame.evaluate(&program.results).ok()?.members().iter().map(|bits| bits.number().integer()).collect())
}

#[derive(Clone, PartialEq)]
enum Value {
    Number(Number),
    Members(Vec<Value>),
}

const UNIT: Value = Value::Members(Vec::new());

impl Value {
    fn bool(holds: bool) -> Value {
        Value::Number(Number::Int(Scalar::Bool, holds.into()))
    }

    fn number(&self) -> Number {
        let Value::Number(number) = self else { unreachable!("a scalar is expected") };
        *number
    }

    fn members(&self) -> &[Value] {
        if let Value::Members(members) = self { members } else { &[] }
    }

    fn leaf(&self) -> Scalar {
        self.members().first().map_or_else(|| self.number().ty(), Value::leaf)
    }
}

/// Applies a function of scalars item by item. A scalar beside an array goes with each item.
fn itemwise<const N: usize>(operands: [&Value; N], apply: &impl Fn([Number; N]) -> Number) -> Value {
    match operands.iter().map(|operand| operand.members().len()).max() {
        Some(len @ 1..) => {
            let item = |at| itemwise(operands.map(|operand| operand.members().get(at).unwrap_or(operand)), apply);
            Value::Members((0..len).map(item).collect())
        }
        _ => Value::Number(apply(operands.map(Value::number))),
    }
}

/// An evaluated operand. A product keeps its factors, since a sum may fuse with it.
struct Operand {
    value: Value,
    factors: Option<[Value; 2]>,
}

fn operate(op: &str, left: Operand, right: Operand) -> Value {
    let fuses = matches!(op, "+" | "-") && matches!(left.value.leaf(), Scalar::F32 | Scalar::F64);
    let signed = |number: Number| if op == "-" { number.unary("-") } else { number };
    match (op, &left.factors, &right.factors) {
        ("", ..) => right.value,
        ("==" | "!=", ..) => Value::bool((left.value == right.value) == (op == "==")),
        (_, _, Some([a, b])) if fuses => itemwise([a, b, &left.value], &|[a, b, c]| signed(a).fma(b, c)),
        (_, Some([a, b]), _) if fuses => itemwise([a, b, &right.value], &|[a, b, c]| a.fma(b, signed(c))),
        _ => itemwise([&left.value, &right.value], &|[a, b]| a.binary(op, b)),
    }
}

/// A variable, and the positions that lead to a member of it.
struct Place<'a>(&'a str, Vec<usize>);

/// Why an expression has no value.
enum Stop {
    Break,
    Continue,
    Return(Value),
    Undeclared,
}

/// The names in reach. A function keeps a copy of the frame in which it is declared.
#[derive(Clone, Default)]
struct Frame<'a> {
    values: BTreeMap<&'a str, Value>,
    functions: BTreeMap<&'a str, (&'a Expr, Rc<Frame<'a>>)>,
}

impl<'a> Frame<'a> {
    fn evaluate(&mut self, expr: &'a Expr) -> Result<Value, Stop> {
        Ok(match expr {
            Expr::Literal(number) => Value::Number(*number),
            Expr::Field(whole, at, _) if expr.root().is_none() => self.evaluate(whole)?.members()[*at].clone(),
            Expr::Index(parts) if expr.root().is_none() => {
                self.evaluate(&parts[0])?.members()[self.integer(&parts[1])? as usize].clone()
            }
            // A variable is read after its indices are evaluated.
            Expr::Name(_) | Expr::Field(..) | Expr::Index(_) => {
                let place = self.place(expr)?;
                self.at(&place)?.clone()
            }
            Expr::Aggregate(_, members) => {
                let mut values = vec![UNIT; members.len()];
                for (at, member) in members {
                    values[*at] = self.evaluate(member)?;
                }
                Value::Members(values)
            }
            Expr::Repeat(item, len) => Value::Members(vec![self.evaluate(item)?; *len]),
            Expr::Unary(op, operand) => itemwise([&self.evaluate(operand)?], &|[a]| a.unary(op)),
            Expr::Binary("&&", sides) => Value::bool(self.holds(&sides[0])? && self.holds(&sides[1])?),
            Expr::Binary("||", sides) => Value::bool(self.holds(&sides[0])? || self.holds(&sides[1])?),
            Expr::Binary(op, sides) => operate(op, self.operand(&sides[0])?, self.operand(&sides[1])?),
            Expr::Cast(value, ty) => self.convert(value, ty.leaf().expect("a cast gives numbers"))?,
            Expr::Implicit(value, to) => self.convert(value, *to)?,
            Expr::Len(array) => {
                Value::Number(Number::Int(Scalar::Signed(64), self.evaluate(array)?.members().len() as i128))
            }
            Expr::FloatBits(value) => {
                let value = self.evaluate(value)?.number().real();
                let bits = if value.is_nan() { 1 } else { value.to_bits() };
                Value::Number(Number::Int(Scalar::Unsigned(64), bits.into()))
            }
            Expr::Call(signature, _, arguments) => self.call(signature, arguments)?,
            Expr::If(parts) => {
                let taken = if self.holds(&parts[0])? { &parts[1] } else { &parts[2] };
                self.evaluate(taken)?
            }
            Expr::Block(statements, value) => {
                statements.iter().try_for_each(|statement| self.evaluate(statement).map(drop))?;
                value.as_ref().map_or(Ok(UNIT), |value| self.evaluate(value))?
            }
            Expr::Declare(_, name, _, value) => {
                let value = self.evaluate(value)?;
                self.values.insert(name, value);
                UNIT
            }
            Expr::Function(signature, body) => {
                self.functions.insert(&signature.name, (body, Rc::new(self.clone())));
                UNIT
            }
            // The right side comes first, then the target's indices, and last the target's old value.
            Expr::Assign(op, sides) => {
                let (right, place) = (self.operand(&sides[1])?, self.place(&sides[0])?);
                let target = self.at(&place)?;
                *target = operate(op, Operand { value: target.clone(), factors: None }, right);
                UNIT
            }
            Expr::For(name, parts) => {
                for item in self.evaluate(&parts[0])?.members() {
                    self.values.insert(name, item.clone());
                    if !self.turn(&parts[1])? {
                        break;
                    }
                }
                UNIT
            }
            Expr::While(parts) => {
                while self.holds(&parts[0])? && self.turn(&parts[1])? {}
                UNIT
            }
            Expr::Range(ends) => {
                let counters = self.integer(&ends[0])?..self.integer(&ends[1])?;
                Value::Members(counters.map(|at| Value::Number(Number::Int(Scalar::Signed(64), at))).collect())
            }
            Expr::Break => return Err(Stop::Break),
            Expr::Continue => return Err(Stop::Continue),
            Expr::Return(value) => return Err(Stop::Return(self.evaluate(value)?)),
        })
    }

    /// Runs a loop's body once, and tells whether the loop goes on.
    fn turn(&mut self, body: &'a Expr) -> Result<bool, Stop> {
        match self.evaluate(body) {
            Ok(_) | Err(Stop::Continue) => Ok(true),
            Err(Stop::Break) => Ok(false),
            Err(other) => Err(other),
        }
    }

    fn integer(&mut self, expr: &'a Expr) -> Result<i128, Stop> {
        Ok(self.evaluate(expr)?.number().integer())
    }

    fn holds(&mut self, expr: &'a Expr) -> Result<bool, Stop> {
        Ok(self.integer(expr)? != 0)
    }

    fn convert(&mut self, expr: &'a Expr, to: Scalar) -> Result<Value, Stop> {
        Ok(itemwise([&self.evaluate(expr)?], &|[a]| a.cast(to)))
    }

    fn operand(&mut self, expr: &'a Expr) -> Result<Operand, Stop> {
        let Expr::Binary("*", sides) = expr else { return Ok(Operand { value: self.evaluate(expr)?, factors: None }) };
        let factors = [self.evaluate(&sides[0])?, self.evaluate(&sides[1])?];
        Ok(Operand { value: itemwise(factors.each_ref(), &|[a, b]| a.binary("*", b)), factors: Some(factors) })
    }

    fn place(&mut self, expr: &'a Expr) -> Result<Place<'a>, Stop> {
        let (mut place, at) = match expr {
            Expr::Name(name) => return Ok(Place(name, Vec::new())),
            Expr::Field(whole, at, _) => (self.place(whole)?, *at),
            Expr::Index(parts) => (self.place(&parts[0])?, self.integer(&parts[1])? as usize),
            _ => unreachable!("`{expr}` is no place"),
        };
        place.1.push(at);
        Ok(place)
    }

    fn at(&mut self, Place(name, path): &Place<'a>) -> Result<&mut Value, Stop> {
        let whole = self.values.get_mut(name).ok_or(Stop::Undeclared)?;
        Ok(path.iter().fold(whole, |value, &at| match value {
            Value::Members(members) => &mut members[at],
            Value::Number(_) => unreachable!("a scalar has no members"),
        }))
    }

    /// A `mut` argument's indices are evaluated in its turn, but it is copied in after all the arguments.
    fn call(&mut self, signature: &'a Signature, arguments: &'a [(usize, Expr)]) -> Result<Value, Stop> {
        let (body, captured) = self.functions.get(signature.name.as_str()).ok_or(Stop::Undeclared)?;
        let (body, mut callee, mut places) = (*body, Frame::clone(captured), Vec::new());
        for (at, argument) in arguments {
            let param = &signature.params[*at];
            if param.mutable {
                places.push((param.name.as_str(), self.place(argument)?));
            } else {
                callee.values.insert(&param.name, self.evaluate(argument)?);
            }
        }
        for (param, place) in &places {
            callee.values.insert(param, self.at(place)?.clone());
        }
        let result = match callee.evaluate(body) {
            Ok(result) | Err(Stop::Return(result)) => result,
            Err(other) => return Err(other),
        };
        for (param, place) in &places {
            *self.at(place)? = callee.values[param].clone();
        }
        Ok(result)
    }
}
