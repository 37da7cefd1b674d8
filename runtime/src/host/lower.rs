//! From a signature to its steps. Their order is the order in which a launch's mistakes are found.

use kern_ir::interface::Part;
use kern_ir::{Node, ParamKind, Signature, Symbol, Term};

use super::{
    AddressCheck, AddressRule, HostArray, HostProgram, ShapeRule, Slots, Solve, Step, Subject, TermCheck, fill_of,
};

impl HostProgram {
    pub fn new(signature: &Signature) -> HostProgram {
        let (slots, interface) = (Slots::new(signature), signature.interface());
        let elements = interface.parts.iter().map(|part| part.ty.element()).collect();
        let (arrays, steps) = Default::default();
        let mut program = HostProgram { signature: signature.clone(), interface, elements, slots, arrays, steps };
        for (param, declared) in signature.params.iter().enumerate() {
            if let ParamKind::Array { .. } = declared.kind {
                let (address, bytes) = (program.slots.param(param), program.slots.bytes(param));
                let (align, is_writable) = (declared.element.scalar.bytes().into(), declared.is_writable());
                let is_passed = program.is_passed(param);
                program.arrays.push(HostArray { param, address, bytes, align, is_writable, is_passed });
            }
        }
        program.steps = Lowering { program: &program, signature, steps: Vec::new() }.run();
        program
    }
}

struct Lowering<'a> {
    /// As yet without steps.
    program: &'a HostProgram,
    signature: &'a Signature,
    steps: Vec<Step>,
}

impl<'a> Lowering<'a> {
    fn run(mut self) -> Vec<Step> {
        let (program, signature) = (self.program, self.signature);
        let passed: Vec<_> = (0..program.arrays.len()).filter(|&array| program.arrays[array].is_passed).collect();
        let (outputs, inputs): (Vec<_>, Vec<_>) = passed.iter().partition(|&&array| program.param_of(array).is_out());

        self.steps.extend((0..signature.params.len()).map(|param| Step::Take { param }));
        self.dims(&inputs);
        let strided: Vec<_> = passed.iter().filter(|&&array| self.part(array).layout.is_some()).collect();
        self.steps.extend(strided.into_iter().map(|&array| Step::Strides { array }));
        self.steps.push(Step::Evaluate);
        inputs.iter().for_each(|&array| self.shape(array, &inputs, &outputs));
        if let Some(term) = signature.requires {
            self.steps.push(Step::Require(TermCheck { term, subject: Subject::Requires }));
        }
        outputs.iter().for_each(|&array| self.shape(array, &inputs, &outputs));
        for &array in &passed {
            self.require_address(array, AddressRule::NonNull);
            if program.arrays[array].align > 1 {
                self.require_address(array, AddressRule::Aligned);
            }
        }
        let extents = signature.form.extents();
        extents.iter().for_each(|&extent| self.length(extent, Subject::Extent));
        self.steps.push(Step::Extents(extents.to_vec()));
        passed.iter().for_each(|&array| self.require_address(array, AddressRule::Disjoint));
        for array in 0..program.arrays.len() {
            let of = self.part(array).alias_of.and_then(|param| program.array_of(param));
            self.steps.extend(of.map(|of| Step::Alias { array, of }));
        }

        let filled = outputs.into_iter().filter(|&array| fill_of(program.param_of(array)).is_some());
        self.steps.extend(filled.map(|array| Step::Fill { array }));
        self.steps.push(Step::Launch);
        self.steps
    }

    fn part(&self, array: usize) -> &'a Part {
        &self.program.interface.parts[self.program.arrays[array].param]
    }

    /// Each dimension comes from the first input in which it stands alone, or else as in `2 * d` or `n + 1`. One of a
    /// struct comes from that struct.
    fn dims(&mut self, inputs: &[usize]) {
        let (program, mut sources) = (self.program, vec![None; self.signature.dims.len()]);
        let may_declare = |param: usize, dim: usize| {
            let mut owners = program.interface.params.iter().filter(|declared| declared.dims.contains(&dim));
            owners.all(|owner| owner.parts.contains(&param))
        };
        for is_alone in [true, false] {
            for &array in inputs {
                let param = program.arrays[array].param;
                for (index, &term) in self.part(array).lengths.iter().enumerate() {
                    let Some((dim, solve)) = Solve::of(&self.signature.formulas, term) else { continue };
                    if is_alone == (solve == Solve::Same) && may_declare(param, dim) {
                        sources[dim].get_or_insert(Step::Dim { dim, from: program.axis(param, index), solve });
                    }
                }
            }
        }
        self.steps.extend(sources.into_iter().flatten());
    }

    fn shape(&mut self, array: usize, inputs: &[usize], outputs: &[usize]) {
        let Part { lengths, has_leading_axes, .. } = self.part(array);
        lengths.iter().for_each(|&term| self.length(term, Subject::Dimension { array }));
        let peers = has_leading_axes.then(|| {
            let shares =
                |other: &&usize| self.part(**other).has_leading_axes && self.part(**other).lengths[0] == lengths[0];
            let param = |other: &usize| self.program.arrays[*other].param;
            // An input is always given, so nothing after it matters.
            match inputs.iter().find(shares) {
                Some(input) => vec![param(input)],
                None => outputs.iter().filter(shares).map(param).collect(),
            }
        });
        self.steps.push(Step::Shape(ShapeRule { array, lengths: lengths.clone(), peers }));
    }

    /// Requires that a term is a length, unless it surely is.
    fn length(&mut self, term: Term, subject: Subject) {
        match self.signature.formulas.node(term) {
            Node::Symbol(Symbol::Dim(_)) => {}
            Node::Const(constant) if constant.as_int() >= 0 => {}
            _ => self.steps.push(Step::Require(TermCheck { term, subject })),
        }
    }

    fn require_address(&mut self, array: usize, rule: AddressRule) {
        self.steps.push(Step::RequireAddress(AddressCheck { array, rule }));
    }
}
