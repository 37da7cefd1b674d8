//! Short words for what the host functions of gradients do, and the small kernels that they launch.

use std::sync::Arc;

use kern_ir::host::{Callee, Command, Passed};
use kern_ir::interface::Type;
use kern_ir::{
    ArrayMode, AtomicOp, BinaryOp, BufferId, Builder, Constant, Element, Form, Formulas, Input, Kernel, Loc, Node, Op,
    ParamKind, Scalar, Signature, Storage, Symbol, Term, Value,
};

use crate::code::{Code, gradient_type};
use crate::header::{Header, add_length, add_param};

/// A buffer, and an offset in it.
pub type Place = (BufferId, Value);

/// What a call passes. Its dimensions may go on with those of layouts.
#[derive(Clone)]
pub struct Arguments {
    pub params: Vec<Passed>,
    pub dims: Vec<Value>,
}

impl Arguments {
    /// Those of a [`Command::Call`].
    pub fn of(signature: &Signature, arrays: &[BufferId], operands: &[Value]) -> Arguments {
        let (params, dims) = Passed::split(signature, arrays, operands).expect("the call was verified");
        Arguments { params, dims: dims.to_vec() }
    }

    /// Those of the forward, among a gradient's own. Its outputs are missing.
    pub fn primal(&self, header: &Header) -> Arguments {
        let params = header.primal.iter().map(|at| at.map_or(Passed::Nothing, |at| self.params[at as usize].clone()));
        Arguments { params: params.collect(), dims: self.dims.clone() }
    }
}

/// Where an array starts.
pub fn place(passed: &Passed) -> Option<Place> {
    if let Passed::Array { buffer, offset, .. } = *passed { Some((buffer, offset)) } else { None }
}

/// An array of the same shape at another place.
pub fn moved(passed: &Passed, (buffer, offset): Place) -> Passed {
    let Passed::Array { lengths, strides, .. } = passed.clone() else { return passed.clone() };
    Passed::Array { buffer, offset, lengths, strides }
}

pub fn row((buffer, offset): Place, len: Value) -> Passed {
    Passed::Array { buffer, offset, lengths: vec![len], strides: Vec::new() }
}

/// Which scalars of an array have its type: those at these offsets in each period. The others are other fields.
pub struct Lanes {
    pub period: u32,
    pub offsets: Vec<u32>,
}

impl Lanes {
    pub fn all() -> Lanes {
        Lanes { period: 1, offsets: vec![0] }
    }

    pub fn of(signature: &Signature, param: usize) -> Lanes {
        Lanes::within(&signature.interface().parts[param].ty, signature.params[param].element.scalar)
    }

    pub fn within(ty: &Type, scalar: Scalar) -> Lanes {
        if ty.scalars().len() == 1 {
            return Lanes::all();
        }
        let bytes = ty.columns().into_iter().filter(|it| it.ty.widest() == scalar).flat_map(|it| it.offsets());
        Lanes {
            period: ty.bytes() as u32 / scalar.bytes(),
            offsets: bytes.map(|byte| byte as u32 / scalar.bytes()).collect(),
        }
    }
}

fn empty(signature: Signature, like: &Kernel) -> Builder {
    Builder::new(Kernel { signature, places: like.places.clone(), sources: like.sources.clone(), ..Kernel::default() })
}

/// Starts a host function, whose places are those of another kernel.
pub fn host_function(mut signature: Signature, like: &Kernel) -> Builder {
    signature.make_host();
    empty(signature, like)
}

/// Starts `name(length, to: mut T[..], from: U[..]) threads(length)`, and gives its arrays and the thread. Each array's
/// length is given for one thread, or else it is 1.
fn small_kernel(name: &str, arrays: [(Scalar, Option<u32>); 2], like: &Kernel) -> (Builder, [BufferId; 2], Value) {
    let mut signature = Signature { key: name.to_owned(), ..Signature::default() };
    let (_, threads) = add_length(&mut signature);
    signature.form = Form::Flat(vec![threads]);
    for ((scalar, each), (name, mode)) in arrays.into_iter().zip([("to", ArrayMode::Mut), ("from", ArrayMode::Read)]) {
        let len = signature.formulas.constant(i64::from(each.unwrap_or(1)));
        let len = if each.is_some() { signature.formulas.binary(BinaryOp::Mul, threads, len) } else { len };
        add_param(&mut signature, name, scalar, Some((mode, len)));
    }
    let mut b = empty(signature, like);
    b.kernel.places = Arc::new(like.places[..1].to_vec());
    let buffers = [0, 1].map(|at| b.new_buffer("", arrays[at].0, Storage::Param(at as u32 + 1)));
    let thread = b.rank();
    (b, buffers, thread)
}

pub trait Launches: Code {
    /// The function's own parameters, to pass on.
    fn own_arguments(&mut self) -> Arguments {
        let (signature, zero) = (self.b().kernel.signature.clone(), self.index(0));
        let mut params = Vec::new();
        for (param, (declared, part)) in (0..).zip(signature.params.iter().zip(&signature.interface().parts)) {
            let scalar = declared.element.scalar;
            params.push(match declared.kind {
                _ if part.is_absent || part.alias_of.is_some() => Passed::Nothing,
                ParamKind::Array { .. } => {
                    let strides = part.layout.as_ref().map_or(&[][..], |layout| &layout.strides);
                    let [lengths, strides] =
                        [&part.lengths, strides].map(|all| all.iter().map(|it| self.b().term(*it)).collect());
                    Passed::Array { buffer: self.param_buffer(param), offset: zero, lengths, strides }
                }
                ParamKind::Value { .. } => {
                    let input = |item| self.b().define(scalar, Op::Input(Input::Scalar { param, item }));
                    Passed::Scalars((0..declared.element.count()).map(input).collect())
                }
            });
        }
        let dims = (0..signature.dims.len() as u32).map(|dim| self.b().define(Scalar::I64, Op::Input(Input::Dim(dim))));
        Arguments { params, dims: dims.collect() }
    }

    /// One of the function's own arrays, which may be an alias or be left out.
    fn own_array(&mut self, param: u32) -> Place {
        (self.param_buffer(param), self.index(0))
    }

    /// A term of a callee's.
    fn evaluate(&mut self, formulas: &Formulas, term: Term, arguments: &Arguments) -> Value {
        match formulas.node(term) {
            Node::Const(constant) => self.b().constant(constant),
            Node::Symbol(Symbol::Dim(dim)) => arguments.dims[dim as usize],
            Node::Symbol(Symbol::Param(param) | Symbol::Address(param)) => match &arguments.params[param as usize] {
                Passed::Scalars(scalars) => scalars[0],
                _ => self.zero(formulas.type_of(term)),
            },
            Node::Cast(a) => {
                let a = self.evaluate(formulas, a, arguments);
                self.b().cast(a, formulas.type_of(term))
            }
            node @ (Node::Binary(_, a, b) | Node::DivCeil(a, b)) => {
                let [a, mut b] = [a, b].map(|operand| self.evaluate(formulas, operand, arguments));
                // The launch then refuses a divisor of zero.
                if matches!(node, Node::DivCeil(..) | Node::Binary(BinaryOp::Div | BinaryOp::Rem, ..)) {
                    let is_zero = self.with(BinaryOp::Eq, b, 0);
                    let extra = self.b().cast(is_zero, formulas.type_of(term));
                    b = self.add(b, extra);
                }
                if let Node::Binary(op, ..) = node { self.b().binary(op, a, b) } else { self.b().div_ceil(a, b) }
            }
        }
    }

    /// How many scalars lie from the first of an array's elements to the end of the last. Its strides go forward.
    fn stretch(&mut self, passed: &Passed, element: &Element) -> Value {
        let (Passed::Array { lengths, strides, .. }, count) = (passed, self.index(element.count())) else {
            return self.index(0);
        };
        let dense = lengths.iter().fold(count, |all, len| self.mul(all, *len));
        if strides.is_empty() {
            return dense;
        }
        let span = lengths.iter().zip(strides).fold(count, |span, (len, stride)| {
            let last = self.with(BinaryOp::Sub, *len, 1);
            let distance = self.mul(last, *stride);
            self.add(span, distance)
        });
        let is_empty = self.with(BinaryOp::Eq, dense, 0);
        self.b().select(is_empty, dense, span)
    }

    fn allocate(&mut self, scalar: Scalar, len: Value, loc: Loc) -> BufferId {
        let array = self.b().kernel.new_array_variable("", scalar);
        self.b().command(Command::Allocate { array, scalars: 1 }, &[len], loc);
        array
    }

    /// The same memory as another type.
    fn alias(&mut self, (from, offset): Place, scalar: Scalar) -> Place {
        let (own, to) = (self.b().kernel.buffer(from).scalar, self.b().kernel.new_array_variable("", scalar));
        self.b().command(Command::Bind { to, from }, &[], Loc::KERNEL);
        (to, self.rescaled(offset, own, scalar))
    }

    /// A count of one type's scalars as one of another's.
    fn rescaled(&mut self, count: Value, from: Scalar, to: Scalar) -> Value {
        let bytes = self.with(BinaryOp::Mul, count, from.bytes().into());
        self.with(BinaryOp::Div, bytes, to.bytes().into())
    }

    /// New memory for a callee's array, which has no strides.
    fn array_for(&mut self, signature: &Signature, param: usize, arguments: &Arguments, loc: Loc) -> Passed {
        let (part, element) = (&signature.interface().parts[param], &signature.params[param].element);
        let lengths: Vec<_> =
            part.lengths.iter().map(|len| self.evaluate(&signature.formulas, *len, arguments)).collect();
        let buffer = self.b().kernel.new_array_variable("", element.scalar);
        self.b().command(Command::Allocate { array: buffer, scalars: element.count() }, &lengths, loc);
        Passed::Array { buffer, offset: self.index(0), lengths, strides: Vec::new() }
    }

    fn zeros(&mut self, scalar: Scalar, len: Value, loc: Loc) -> Place {
        let place = (self.allocate(scalar, len, loc), self.index(0));
        self.clear(place, len);
        place
    }

    /// Repeats an element over `len` scalars.
    fn fill(&mut self, (array, offset): Place, len: Value, element: &[Constant]) {
        let mut operands = vec![offset, self.with(BinaryOp::Div, len, element.len().max(1) as i64)];
        operands.extend(element.iter().map(|scalar| self.b().constant(*scalar)));
        self.b().command(Command::Fill { array }, &operands, Loc::KERNEL);
    }

    fn clear(&mut self, place: Place, len: Value) {
        let zero = Constant::zero(self.b().kernel.buffer(place.0).scalar);
        self.fill(place, len, &[zero]);
    }

    fn copy_array(&mut self, to: Place, from: Place, len: Value) {
        self.b().command(Command::Copy { to: to.0, from: from.0 }, &[to.1, from.1, len], Loc::KERNEL);
    }

    /// A copy in new memory.
    fn duplicate(&mut self, from: Place, len: Value, loc: Loc) -> Place {
        let scalar = self.b().kernel.buffer(from.0).scalar;
        let to = (self.allocate(scalar, len, loc), self.index(0));
        self.copy_array(to, from, len);
        to
    }

    fn launch(&mut self, callee: Callee, arguments: &Arguments, loc: Loc) {
        let (signature, mut arrays, mut operands) = (&callee.kernel.signature, Vec::new(), Vec::new());
        for passed in &arguments.params {
            match passed {
                Passed::Scalars(scalars) => operands.extend(scalars),
                Passed::Array { buffer, offset, lengths, strides } => {
                    arrays.push(*buffer);
                    operands.extend([offset].into_iter().chain(lengths).chain(strides));
                }
                Passed::Nothing => {}
            }
        }
        let own_dims = signature.interface().parts.iter().filter_map(|part| Some(part.layout.as_ref()?.span)).min();
        operands.extend(&arguments.dims[..own_dims.unwrap_or(signature.dims.len())]);
        self.b().command(Command::Call { callee, arrays }, &operands, loc);
    }

    /// Launches a kernel, after the one that makes its computed fills.
    fn launch_filled(&mut self, kernel: &Arc<Kernel>, arguments: &Arguments) {
        for kernel in kernel.signature.interface().fill.iter().chain([kernel]) {
            self.launch(Callee::new(kernel.clone()), arguments, Loc::KERNEL);
        }
    }

    fn launch_small(&mut self, kernel: Builder, threads: Value, places: [Place; 2]) {
        let (kernel, mut arguments) =
            (kernel.finish(), Arguments { params: vec![Passed::Scalars(vec![threads])], dims: Vec::new() });
        for (place, part) in places.into_iter().zip(&kernel.signature.interface().parts[1..]) {
            let len = self.evaluate(&kernel.signature.formulas, part.lengths[0], &arguments);
            arguments.params.push(row(place, len));
        }
        self.launch(Callee::new(Arc::new(kernel)), &arguments, Loc::KERNEL);
    }

    /// Stores or `adds` to each of `len` scalars the sum of as many `stripes`, whose type may differ.
    fn transfer(&mut self, places: [Place; 2], len: Value, lanes: &Lanes, stripes: u32, adds: bool) {
        let [to, from] = places.map(|(array, _)| self.b().kernel.buffer(array).scalar);
        let arrays = [(to, Some(lanes.period)), (from, Some(lanes.period * stripes))];
        let (mut b, [to, from], thread) = small_kernel(if adds { "add" } else { "convert" }, arrays, &self.b().kernel);
        let (first, wide) = (b.with(BinaryOp::Mul, thread, lanes.period.into()), gradient_type(arrays[1].0));
        for offset in &lanes.offsets {
            let index = b.with(BinaryOp::Add, first, (*offset).into());
            let start = b.with(BinaryOp::Mul, index, stripes.into());
            let mut value = b.load_at(from, start);
            if adds {
                let old = b.load_at(to, index);
                let old = b.cast(old, wide);
                let sum = b.var_of(old);
                b.each(stripes, |b, stripe| {
                    let index = b.add(start, stripe);
                    let value = b.load_at(from, index);
                    let value = b.cast(value, wide);
                    b.increase(sum, value);
                });
                value = b.get(sum);
            }
            b.store(to, index, value);
        }
        let threads = self.with(BinaryOp::Div, len, lanes.period.into());
        self.launch_small(b, threads, places);
    }

    /// Adds an array of this element type to another, field by field. `len` counts their buffers' scalars.
    fn add_array(&mut self, places: [Place; 2], len: Value, element: &Type) {
        let own = self.b().kernel.buffer(places[0].0).scalar;
        for scalar in element.scalars().into_iter().filter(|scalar| scalar.is_float()) {
            let places = if scalar == own { places } else { places.map(|place| self.alias(place, scalar)) };
            let len = self.rescaled(len, own, scalar);
            self.transfer(places, len, &Lanes::within(element, scalar), 1, true);
        }
    }

    /// Waits for the sum of one scalar in each of `count` periods.
    fn total(&mut self, from: Place, count: Value, period: u32, offset: u32) -> Value {
        let arrays = [(Scalar::F64, None), (self.b().kernel.buffer(from.0).scalar, Some(period))];
        let (mut b, buffers, thread) = small_kernel("total", arrays, &self.b().kernel);
        let (first, zero) = (b.with(BinaryOp::Mul, thread, period.into()), b.index(0));
        let index = b.with(BinaryOp::Add, first, offset.into());
        let (value, sum) = (b.load_at(buffers[1], index), b.at(buffers[0], zero));
        b.atomic(AtomicOp::Add, sum, &[value]);
        let one = self.index(1);
        let sum = self.zeros(Scalar::F64, one, Loc::KERNEL);
        self.launch_small(b, count, [sum, from]);
        self.load_at(sum.0, sum.1)
    }
}

impl<T: Code> Launches for T {}
