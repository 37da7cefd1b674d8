//! A call of a kernel or a host function: its arguments are made flat, and its outputs are allocated.

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_ir::host::{Callee, Command};
use kern_ir::interface::{self, Interface, Stride};
use kern_ir::{self as ir, Loc, ParamKind};
use kern_typeck::kernel::{Launch, TypedKernel};
use kern_typeck::tree::Expr;
use kern_typeck::types::Type;

use super::captures::Extension;
use super::{Array, Captured};
use crate::{Frame, Halt, Lowered, Lowering, Val};

/// The argument of one flat parameter.
#[derive(Clone)]
pub(super) enum Flat {
    Scalars(Vec<ir::Value>),
    Array(Array),
    /// It is an alias, is left out, or is an output that is still to be allocated.
    Nothing,
}

/// The flat arguments so far, and the dimensions that their structs have given.
#[derive(Default)]
struct Arguments {
    flat: Vec<Flat>,
    dims: Vec<Option<ir::Value>>,
}

impl Lowering<'_> {
    pub(super) fn launch(
        &mut self,
        launch: &Launch,
        exprs: &[Expr],
        values: Vec<Val>,
        span: Span,
        frame: &Frame,
    ) -> Lowered {
        let (loc, given) = (self.loc(span, frame), exprs.iter().map(|expr| &expr.ty).zip(&values).zip(&launch.targets));
        let given: Vec<_> = given.map(|((ty, value), target)| (*target, value, ty)).collect();
        let argument =
            |at: usize| given.iter().find(|(target, ..)| *target == Ok(at)).map(|(_, value, ty)| (*value, *ty));
        let typed = variant(launch, &|at| argument(at).is_some())?;

        let (interface, mut arguments) = (typed.signature.interface(), Arguments::default());
        for (at, declared) in interface.params.iter().enumerate() {
            arguments.dims.resize(declared.dims.start.max(arguments.dims.len()), None);
            match argument(at) {
                Some((value, ty)) => self.flatten_argument(value, ty, &declared.ty, &mut arguments, loc)?,
                None => {
                    arguments.flat.extend(declared.parts.clone().map(
                        |param| match &typed.signature.params[param].kind {
                            ParamKind::Value { default: Some(all) } => {
                                Flat::Scalars(all.iter().map(|it| self.b.constant(*it)).collect())
                            }
                            _ => Flat::Nothing,
                        },
                    ))
                }
            }
        }
        let Arguments { mut flat, dims } = arguments;
        let passed = given.iter().filter_map(|(target, value, _)| Some((target.err()?, Val::clone(value))));
        let mut extension = Extension::of(&typed.signature);
        let functions = self.lift_functions(launch, passed.collect(), &mut extension, &mut flat, span, frame)?;
        let mut signature = extension.finish();
        signature.key.clone_from(&launch.key);

        let interface = signature.interface();
        let mut terms = self.callee_terms((&signature, &interface), &flat, dims);
        let mut order: Vec<_> = (0..flat.len()).collect();
        order.sort_by_key(|param| signature.params[*param].is_out());
        for param in order {
            if let Flat::Array(array) = &flat[param] {
                self.check_shape(param, &array.view.dims, &mut terms, loc)?;
            }
        }
        let mut outputs = Vec::new();
        for &at in &launch.returned {
            let (param, element) =
                (interface.params[at].parts.start, &typed.types[at].memory().ok_or(Halt::bug())?.element);
            let array =
                self.output_lengths(param, &mut terms).and_then(|lengths| self.allocate(element, lengths, loc))?;
            outputs.push(array.clone().into());
            flat[param] = Flat::Array(array);
        }

        // An array that the callee must have dense goes through a copy.
        let mut copied = Vec::new();
        let callee = loop {
            let strides = self.strides_of(&flat, &interface).map_err(Halt::NeedsCopy);
            let param = match strides.and_then(|all| self.launched(launch, typed, &signature, &all, &functions, loc)) {
                Err(Halt::NeedsCopy(param)) => param,
                callee => break callee?,
            };
            let Flat::Array(array) = flat[param].clone() else { return Err(Halt::bug()) };
            let dense = match signature.params[param].is_out() {
                _ if array.is_dense() => return Err(Halt::bug()),
                true => self.allocate(&array.element, array.view.dims.clone(), loc)?,
                false => self.duplicate(&array, loc)?,
            };
            copied.extend(signature.params[param].is_writable().then(|| (array, dense.clone())));
            flat[param] = Flat::Array(dense);
        };
        self.call_flat(callee, &flat, &terms.dims, loc);
        copied.iter().try_for_each(|(array, dense)| self.copy_into(array, dense, loc))?;
        Ok(if outputs.len() == 1 { outputs.remove(0) } else { Val::Items(outputs.into()) })
    }

    fn flatten_argument(
        &mut self,
        value: &Val,
        ty: &Type,
        passed: &interface::Type,
        to: &mut Arguments,
        loc: Loc,
    ) -> Lowered<()> {
        match passed {
            interface::Type::Memory { element, .. } => {
                to.flat.push(Flat::Array(self.array_of(value, ty, loc)?));
                to.flat.extend(element.scalars().iter().skip(1).map(|_| Flat::Nothing));
            }
            interface::Type::Struct(record) => {
                for (at, (ty, (_, passed))) in ty.fields().into_iter().zip(&record.fields).enumerate() {
                    self.flatten_argument(&value.item(at)?, ty, passed, to, loc)?;
                }
                for at in record.fields.len()..record.fields.len() + record.dims.len() {
                    to.dims.push(Some(self.scalar(&value.item(at)?)?));
                }
            }
            _ => {
                let mut columns = vec![Vec::new(); passed.columns().len()];
                passed
                    .order()
                    .into_iter()
                    .zip(self.scalars(value))
                    .for_each(|((column, _), it)| columns[column].push(it));
                to.flat.extend(columns.into_iter().map(Flat::Scalars));
            }
        }
        Ok(())
    }

    /// The functions that a callee may use: its own arguments, and those of this function if it or they can name them.
    fn lift_functions(
        &mut self,
        launch: &Launch,
        mut functions: Vec<(Span, Val)>,
        callee: &mut Extension,
        arguments: &mut Vec<Flat>,
        span: Span,
        frame: &Frame,
    ) -> Lowered<Vec<(Span, Captured)>> {
        if launch.value.def.is_nested() || !functions.is_empty() {
            if functions.iter().any(|(name, _)| self.host.functions.contains_key(name)) {
                let message = format!("`{}` reaches itself through this call", launch.key);
                return Err(Diagnostic::new(Code::Recursion, self.user_span(span, frame), message).into());
            }
            functions.splice(..0, self.passed_functions());
        }
        let loc = self.loc(span, frame);
        let lift = |(name, function)| Ok((name, self.lift((&function, &Type::OPEN, false), callee, arguments, loc)?));
        functions.into_iter().map(lift).collect()
    }

    /// The strides that the callee's variant must take. The error is an array whose leading axes cannot be joined.
    pub(super) fn strides_of(
        &mut self,
        arguments: &[Flat],
        interface: &Interface,
    ) -> Result<Vec<(usize, Vec<Stride>)>, usize> {
        let own = self.b.kernel.signature.interface();
        let may_go_back = own.parts.iter().any(|part| part.layout.as_ref().is_some_and(|it| it.start.is_some()));
        let mut all = Vec::new();
        for (param, (argument, part)) in arguments.iter().zip(&interface.parts).enumerate() {
            let Flat::Array(array) = argument else { continue };
            if array.is_dense() {
                continue;
            }
            let joined = (array.view.dims.len() + 1)
                .checked_sub(part.lengths.len())
                .filter(|joined| *joined > 0)
                .ok_or(param)?;
            if joined > 1 && array.view.nested.as_ref().is_none_or(|nested| nested[..joined - 1].contains(&false)) {
                return Err(param);
            }
            let mut kinds = vec![if may_go_back { Stride::Any } else { Stride::Forward }; part.lengths.len()];
            let (last, unit) = (self.scalar_strides(array).pop(), i64::from(array.layout.element().count()));
            if last.and_then(|last| self.b.as_constant(last)) == Some(unit.into()) {
                kinds[part.lengths.len() - 1] = Stride::Unit;
            }
            all.extend((kinds != [Stride::Unit]).then_some((param, kinds)));
        }
        Ok(all)
    }

    /// The command, after that of the kernel which makes the callee's computed fills.
    pub(super) fn call_flat(&mut self, callee: Callee, arguments: &[Flat], dims: &[ir::Value], loc: Loc) {
        let (interface, mut operands, mut arrays) = (callee.kernel.signature.interface(), Vec::new(), Vec::new());
        for (argument, part) in arguments.iter().zip(&interface.parts) {
            match argument {
                Flat::Scalars(scalars) => operands.extend(scalars),
                Flat::Array(array) => {
                    arrays.push(array.buffer());
                    operands.push(self.in_scalars(array, array.view.region.index));
                    operands.extend(self.callee_lengths(&array.view.dims, part));
                    if part.layout.is_some() {
                        operands.extend(&self.scalar_strides(array)[array.view.dims.len() - part.lengths.len()..]);
                    }
                }
                Flat::Nothing => {}
            }
        }
        operands.extend(dims);
        for callee in interface.fill.iter().cloned().map(Callee::new).chain([callee]) {
            self.command(Command::Call { callee, arrays: arrays.clone() }, &operands, loc);
        }
    }
}

/// The callee for the optional parameters that are given.
fn variant<'l>(launch: &'l Launch, is_given: &dyn Fn(usize) -> bool) -> Lowered<&'l TypedKernel> {
    let first = launch.checked.typed.as_ref().ok_or(Halt::Reported)?;
    let fits = |typed: &&TypedKernel| {
        let interface = typed.signature.interface();
        let mut parts = interface.params.iter().map(|declared| &interface.parts[declared.parts.start]).enumerate();
        parts.all(|(at, part)| !part.is_optional || part.is_absent != is_given(at))
    };
    [first].into_iter().chain(&first.others).find(fits).ok_or(Halt::bug())
}
