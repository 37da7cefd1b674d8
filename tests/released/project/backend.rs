//! A user's back end, which matches the public enums exhaustively.
use std::sync::Arc;

use kern::ir::{Form, Kernel, Op, ParamKind, Stmt, walk};
use kern::runtime::{Backend, Compiled, Context, Plan};
use kern::{Error, Scalar};

struct Census;
struct Stores(usize);

impl Backend for Census {
    fn name(&self) -> &str {
        "census"
    }

    fn availability(&self) -> Result<String, String> {
        Ok(String::new())
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> kern::Result<Box<dyn Compiled>> {
        let (Form::Flat(_) | Form::Blocks { .. }) = kernel.signature.form;
        let (ParamKind::Value { .. } | ParamKind::Array { .. }) = kernel.signature.params[0].kind;
        let mut stores = 0;
        walk(&kernel.body, &mut |stmt| match stmt {
            Stmt::Store { .. } => stores += 1,
            Stmt::Let(_, op) => match op {
                Op::Const(_) | Op::Input(_) | Op::Get(_) | Op::Unary(..) | Op::Binary(..) | Op::Fma(..) => {}
                Op::Math(..) | Op::Cast(_) | Op::Bitcast(_) | Op::Select(..) | Op::Check(_) | Op::Atomic { .. } => {}
                Op::Shuffle { .. } | Op::Ballot { .. } | Op::AssumeUniform(..) => {}
            },
            Stmt::Set(..) | Stmt::Load { .. } | Stmt::If { .. } | Stmt::Loop { .. } | Stmt::For(_) => {}
            Stmt::Scope { .. } | Stmt::Exit { .. } | Stmt::Sync { .. } | Stmt::Fence | Stmt::Print { .. } => {}
            Stmt::RequireUniform { .. } => {}
        });
        Ok(Box::new(Stores(stores)))
    }
}

impl Compiled for Stores {
    unsafe fn launch(&self, plan: &Plan, context: &Context) -> kern::Result<()> {
        (context.print)(&format!("{} x {}", self.0, plan.count()));
        Ok(())
    }
}

#[test]
fn a_back_end_of_the_first_release_still_runs() -> kern::Result<()> {
    let compiler = kern::Compiler::new().register(Census)?;
    let twice = compiler.compile("kernel twice(x: mut f32[n]) threads(n) { x[tid()] *= 2.0; }")?.kernel("twice")?;
    let mut x = [1.0f32, 2.0];
    twice.launch().arg("x", &mut x).on(&compiler.device("census")?).print(&|line| println!("{line}")).run()?;
    twice.launch().arg("x", &mut x).on(&compiler.device("cpu")?).run()?;
    assert_eq!(x, [2.0, 4.0]);

    use Scalar::*;
    let (Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 | F16 | BF16 | F32 | F64) = Scalar::ALL[0];
    match twice.launch().run().err().expect("`x` is missing") {
        Error::Usage(_) => Ok(()),
        other @ (Error::Program(_) | Error::Expression(_) | Error::Fault(_) | Error::Unavailable(_)) => Err(other),
        other @ (Error::Cancelled | Error::Internal(_)) => Err(other),
    }
}
