//! From a signature to its steps. Their order is the order in which a launch's mistakes are found.

use kern_ir::{Node, ParamKind, Shape, Signature, Symbol, Term};

use super::{
    AddressCheck, AddressRule, Axis, HostArray, HostProgram, ShapeRule, Slots, Step, Subject, TermCheck, fill_of,
};

impl HostProgram {
    pub fn new(signature: &Signature) -> HostProgram {
        let slots = Slots::new(signature);
        let (mut arrays, mut shapes) = (Vec::new(), Vec::new());
        for (param, declared) in signature.params.iter().enumerate() {
            let ParamKind::Array { shape, .. } = &declared.kind else { continue };
            let (address, bytes) = (slots.param(param), slots.bytes(param));
            let (align, is_writable) = (declared.element.scalar.bytes().into(), declared.is_writable());
            arrays.push(HostArray { param, address, bytes, align, is_writable });
            shapes.push(shape);
        }
        let steps = Lowering { signature, arrays: &arrays, shapes, steps: Vec::new() }.run();
        HostProgram { signature: signature.clone(), slots, arrays, steps }
    }
}

struct Lowering<'a> {
    signature: &'a Signature,
    arrays: &'a [HostArray],
    /// That of each array.
    shapes: Vec<&'a Shape>,
    steps: Vec<Step>,
}

impl Lowering<'_> {
    fn run(mut self) -> Vec<Step> {
        let (signature, arrays) = (self.signature, self.arrays);
        let declared = |array: usize| &signature.params[arrays[array].param];
        let (outputs, inputs): (Vec<_>, Vec<_>) = (0..arrays.len()).partition(|&array| declared(array).is_out());

        self.steps.extend((0..signature.params.len()).map(|param| Step::Take { param }));
        self.dims(&inputs);
        self.steps.push(Step::Evaluate);
        inputs.iter().for_each(|&array| self.shape(array, &inputs, &outputs));
        if let Some(term) = signature.requires {
            self.steps.push(Step::Require(TermCheck { term, subject: Subject::Requires }));
        }
        outputs.iter().for_each(|&array| self.shape(array, &inputs, &outputs));
        for (array, HostArray { align, .. }) in arrays.iter().enumerate() {
            self.require_address(array, AddressRule::NonNull);
            if *align > 1 {
                self.require_address(array, AddressRule::Aligned);
            }
        }
        let extents = signature.form.extents();
        extents.iter().for_each(|&extent| self.length(extent, Subject::Extent));
        self.steps.push(Step::Extents(extents.to_vec()));
        (0..arrays.len()).for_each(|array| self.require_address(array, AddressRule::Disjoint));

        let filled = outputs.into_iter().filter(|&array| fill_of(declared(array)).is_some());
        self.steps.extend(filled.map(|array| Step::Fill { array }));
        self.steps.push(Step::Launch);
        self.steps
    }

    /// Each dimension comes from the first input in which it stands alone.
    fn dims(&mut self, inputs: &[usize]) {
        let mut sources = vec![None; self.signature.dims.len()];
        for &array in inputs {
            let (param, shape) = (self.arrays[array].param, self.shapes[array]);
            for (axis, &term) in shape.terms().iter().enumerate() {
                if let Node::Symbol(Symbol::Dim(dim)) = self.signature.formulas.node(term) {
                    sources[dim as usize].get_or_insert(Axis::of(param, shape, axis));
                }
            }
        }
        self.steps
            .extend(sources.into_iter().enumerate().filter_map(|(dim, from)| Some(Step::Dim { dim, from: from? })));
    }

    fn shape(&mut self, array: usize, inputs: &[usize], outputs: &[usize]) {
        let shape = self.shapes[array];
        shape.terms().iter().for_each(|&term| self.length(term, Subject::Dimension { array }));
        let peers = match *shape {
            Shape::Dims(_) => None,
            Shape::AnyRank(term) => {
                let shares = |other: &&usize| matches!(*self.shapes[**other], Shape::AnyRank(own) if own == term);
                let param = |other: &usize| self.arrays[*other].param;
                // An input is always given, so nothing after it matters.
                Some(match inputs.iter().find(shares) {
                    Some(input) => vec![param(input)],
                    None => outputs.iter().filter(shares).map(param).collect(),
                })
            }
        };
        self.steps.push(Step::Shape(ShapeRule { array, lengths: shape.terms().to_vec(), peers }));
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
