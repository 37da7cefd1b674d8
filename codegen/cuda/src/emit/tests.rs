//! Hand-built kernels that reach every operation on every type, compiled by NVRTC.

use std::sync::Arc;

use kern_ir::{
    Access, ArrayMode, AtomicOp, BinaryOp, Buffer, BufferId, Builder, Check, Constant, Element, FaultKind, Form, Input,
    Kernel, Loc, MathFn, Message, Op, Param, ParamKind, Place, Scalar, Shape, ShuffleMode, Site, SiteId, Source, Stmt,
    Storage, UnaryOp, Value,
};

use crate::{Code, Nvrtc};

/// Builds a kernel with one `mut` array of each scalar type.
struct Sample {
    b: Builder,
    stored: i32,
}

impl Sample {
    fn new(block: [u32; 3]) -> Sample {
        let mut kernel = Kernel::default();
        let one = kernel.signature.formulas.constant(1i64);
        kernel.signature.form = Form::Blocks { grid: [one; 3], block };
        for (i, scalar) in Scalar::ALL.into_iter().enumerate() {
            let (name, element) = (scalar.name().to_owned(), Element { scalar, shape: Vec::new() });
            let kind = ParamKind::Array { mode: ArrayMode::Mut, shape: Shape::Dims(vec![one]) };
            kernel.buffers.push(Buffer { name: name.clone(), scalar, storage: Storage::Param(i as u32) });
            kernel.signature.params.push(Param { name, element, kind });
        }
        let (path, portable_path) = (String::new(), "a \"b\"\\é??/.kern".to_owned());
        kernel.sources = Arc::new(vec![Source { path, portable_path, text: "".into(), standard: false }]);
        kernel.places = Arc::new(vec![Place { file: 0, start: 0, end: 0, line: 1, column: 1, caller: None }]);
        Sample { b: Builder::new(kernel), stored: 0 }
    }

    fn access(&mut self, ty: Scalar, align: u32, allowed: Option<Value>) -> Access {
        self.stored += 32;
        let index = self.b.define(Scalar::I32, Op::Input(Input::ThreadIdx(0)));
        let allowed = allowed.unwrap_or_else(|| self.b.constant(true));
        Access {
            buffer: BufferId(ty as u32),
            index,
            offset: self.stored,
            allowed,
            align,
            is_last_read: false,
            loc: Loc(0),
        }
    }

    fn load_many(&mut self, ty: Scalar, count: usize, align: u32, allowed: Option<Value>) -> Vec<Value> {
        let results: Vec<_> = (0..count).map(|_| self.b.kernel.new_value(ty)).collect();
        let access = self.access(ty, align, allowed);
        self.b.push(Stmt::Load { results: results.clone(), access });
        results
    }

    fn load(&mut self, ty: Scalar) -> Value {
        self.load_many(ty, 1, 1, None)[0]
    }

    fn store(&mut self, values: Vec<Value>, align: u32, allowed: Option<Value>) {
        let access = self.access(self.b.type_of(values[0]), align, allowed);
        self.b.push(Stmt::Store { values, access });
    }

    fn keep(&mut self, ty: Scalar, op: Op) {
        let value = self.b.define(ty, op);
        self.store(vec![value], 1, None);
    }

    fn site(&mut self, fault: Option<FaultKind>, arguments: &[Value]) -> SiteId {
        let message = arguments.iter().fold(Message::default(), |all, &value| all.hole(self.b.type_of(value), None));
        self.b.kernel.sites.push(Site { fault, message, loc: Loc(0) });
        SiteId(self.b.kernel.sites.len() as u32 - 1)
    }

    fn check(&mut self, arguments: Vec<Value>) -> Value {
        let (condition, site) = (self.load(Scalar::Bool), self.site(Some(FaultKind::Assert), &arguments));
        self.b.define(Scalar::Bool, Op::Check(Check { condition, site, arguments, thread: Vec::new() }))
    }

    /// The emitted function, and its PTX for the newest of these architectures, if NVRTC is here.
    fn compile(self, archs: &[&str]) -> Option<(String, String)> {
        let kernel = self.b.finish();
        kernel.verify().unwrap();
        let text = super::function(&kernel, None, "sample").text;
        assert!(text.is_ascii());
        let nvrtc = Nvrtc::find().inspect_err(|why| eprintln!("SKIPPED: {why}")).ok()?;
        let source = super::prelude(&text) + &text;
        let compile = |arch, code| {
            let output = nvrtc.compile(&source, arch, code, &[]).unwrap_or_else(|error| panic!("{error}"));
            assert_eq!(output.log, "");
            output.bytes
        };
        archs.iter().for_each(|arch| drop(compile(arch, Code::Cubin)));
        Some((text.clone(), String::from_utf8(compile("sm_90", Code::Ptx)).unwrap()))
    }
}

#[test]
fn every_operation_compiles() {
    use BinaryOp::*;
    use UnaryOp::*;
    let mut s = Sample::new([48, 1, 1]);
    for ty in Scalar::ALL {
        let (a, b) = (s.load(ty), s.load(ty));
        let (unary, binary): (&[_], &[_]) = match ty {
            Scalar::Bool => (&[Not], &[And, Or, Xor, Eq, Ne]),
            Scalar::F16 | Scalar::BF16 => (&[], &[]),
            Scalar::F32 | Scalar::F64 => {
                (&[Neg, Abs, Sqrt, Floor, Ceil, Trunc, RoundEven], &[Add, Sub, Mul, Div, Rem, Min, Max, Eq, Ne, Lt, Le])
            }
            _ => (
                &[Neg, Not, Abs, CountOnes, LeadingZeros, TrailingZeros, ReverseBits],
                &[Add, Sub, Mul, MulHi, Div, Rem, And, Or, Xor, Shl, Shr, Min, Max, Eq, Ne, Lt, Le, Below],
            ),
        };
        unary.iter().for_each(|&op| s.keep(ty, Op::Unary(op, a)));
        let edges = [0, u64::MAX, 1 << (ty.bits() - 1)].map(|bits| s.b.constant(Constant::from_bits(ty, bits)));
        for (&op, other) in binary.iter().flat_map(|op| edges.into_iter().chain([b]).map(move |other| (op, other))) {
            s.keep(op.result(ty), Op::Binary(op, a, other));
        }
        for to in Scalar::ALL.into_iter().filter(|&to| to != Scalar::Bool) {
            s.keep(to, Op::Cast(a));
            if to.bytes() == ty.bytes() && ty != Scalar::Bool {
                s.keep(to, Op::Bitcast(a));
            }
        }
        let lane = s.load(Scalar::I32);
        for (mode, width) in
            [(ShuffleMode::Index, 32), (ShuffleMode::Xor, 8), (ShuffleMode::Up, 1), (ShuffleMode::Down, 2)]
        {
            s.keep(ty, Op::Shuffle { mode, value: a, lane, width, loc: Loc(0) });
        }
        let allowed = s.check(vec![a, lane, b, a]);
        s.keep(Scalar::U32, Op::Ballot { flag: allowed, width: 16, loc: Loc(0) });
        let site = s.site(None, &[a, b]);
        s.b.push(Stmt::Print { site, arguments: vec![a, b] });
        let atomics: &[_] = match ty.bytes() {
            _ if ty.is_half() => &[(AtomicOp::Add, 1)],
            1 | 2 => &[],
            _ => &[
                (AtomicOp::Load, 0),
                (AtomicOp::Add, 1),
                (AtomicOp::Min, 1),
                (AtomicOp::Max, 1),
                (AtomicOp::Xor, 1),
                (AtomicOp::Exchange, 1),
                (AtomicOp::CompareExchange, 2),
            ],
        };
        for &(op, count) in atomics {
            let access = s.access(ty, 1, Some(allowed));
            s.keep(ty, Op::Atomic { op, access, operands: vec![a; count] });
        }
    }
    for (&function, ty) in MathFn::ALL.iter().flat_map(|function| [(function, Scalar::F32), (function, Scalar::F64)]) {
        let arguments = vec![s.load(ty); function.arity()];
        s.keep(ty, Op::Math(function, arguments));
    }
    s.compile(&["sm_75"]);
}

#[test]
fn every_shape_of_access_compiles() {
    let mut s = Sample::new([32, 1, 1]);
    let allowed = s.check(Vec::new());
    for ty in Scalar::ALL {
        for (count, align, allowed) in [(2, 1, None), (7, 16, Some(allowed)), (8, 4, Some(allowed)), (16, 16, None)] {
            let values = s.load_many(ty, count, align, allowed);
            s.store(values, align, allowed);
        }
    }
    s.compile(&[]);
}

#[test]
fn halves_move_in_wide_words_and_round_in_pairs() {
    let mut s = Sample::new([32, 1, 1]);
    let halves = s.load_many(Scalar::BF16, 8, 16, None);
    let root = |half| {
        let wide = s.b.cast(half, Scalar::F32);
        let root = s.b.unary(UnaryOp::Sqrt, wide);
        s.b.cast(root, Scalar::BF16)
    };
    let roots = halves.into_iter().map(root).collect();
    s.store(roots, 16, None);
    let Some((_, ptx)) = s.compile(&["sm_90"]) else { return };
    let count = |instruction| ptx.matches(instruction).count();
    assert_eq!([count("ld.global"), count("ld.global.v4"), count("st.global"), count("st.global.v4")], [1; 4], "{ptx}");
    assert_eq!([count("cvt.rn.bf16x2.f32"), count("cvt.rn.bf16.f32")], [4, 0], "{ptx}");
}

#[test]
fn exits_read_as_break_continue_and_return() {
    let mut s = Sample::new([32, 1, 1]);
    let [whole, looping, iteration] = [(); 3].map(|()| s.b.kernel.new_label());
    s.b.open();
    for label in [iteration, looping, whole] {
        let (condition, then) = (s.load(Scalar::Bool), vec![Stmt::Exit { label, loc: Loc(0) }]);
        s.b.push(Stmt::If { condition, then, otherwise: Vec::new(), loc: Loc(0) });
    }
    s.b.push(Stmt::Fence);
    let body = vec![Stmt::Loop { body: vec![Stmt::Scope { label: iteration, body: s.b.close() }], loc: Loc(0) }];
    s.b.push(Stmt::Scope { label: whole, body: vec![Stmt::Scope { label: looping, body }, Stmt::Fence] });
    let Some((text, _)) = s.compile(&[]) else { return };
    let jumps: Vec<_> =
        text.split_whitespace().filter(|word| ["continue;", "break;", "return;", "goto"].contains(word)).collect();
    assert_eq!(jumps, ["continue;", "break;", "return;"], "{text}");
}
