//! Turns the filling or copying of a long value array into a loop.
//!
//! Lowering writes `let mut seen = [0; 5000];` as one store of 5,000 values, which a back end spells out one by one.
//! NVRTC takes minutes over that.
//!
//! ```text
//! store v0, v0, .., v0 to buffer0[0]   =>   for i in 0..5000 { store v0 to buffer0[i] }
//! ```

use kern_ir::{Access, BinaryOp, Block, Buffer, BufferId, Builder, For, Kernel, Op, Stmt, Storage, Unroll, Value};

/// Up to this many scalars stay one store, so that they may still move into registers.
const LONGEST_STORE: usize = 256;
/// The most scalars in an item that is repeated.
const LONGEST_PERIOD: usize = 64;

/// Where a store's values come from.
enum Source {
    /// Its first so many values, again and again.
    Repeat(usize),
    Copy(Access),
}

fn is_long_store(kernel: &Kernel, stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Store { values, access } if values.len() > LONGEST_STORE
        && matches!(kernel.buffer(access.buffer).storage, Storage::Local { .. }))
}

pub fn long_stores(kernel: &mut Kernel) {
    if kernel.body.iter().any(|stmt| stmt.any(&mut |stmt| is_long_store(kernel, stmt))) {
        let body = std::mem::take(&mut kernel.body);
        let mut b = Builder::new(std::mem::take(kernel));
        rewrite(&mut b, body);
        *kernel = b.finish();
    }
}

fn rewrite(b: &mut Builder, block: Block) {
    // The long loads whose memory is still as they found it.
    let mut fresh: Vec<(Vec<Value>, Access)> = Vec::new();
    for mut stmt in block {
        let source = match &stmt {
            Stmt::Store { values, access } if is_long_store(&b.kernel, &stmt) => source(b, values, access, &fresh),
            _ => None,
        };
        match &stmt {
            Stmt::Load { results, access } if results.len() > LONGEST_STORE => fresh.push((results.clone(), *access)),
            Stmt::Store { access, .. } if matches!(b.kernel.buffer(access.buffer).storage, Storage::Local { .. }) => {
                fresh.retain(|(_, loaded)| loaded.buffer != access.buffer);
            }
            Stmt::Let(_, op) if !matches!(op, Op::Atomic { .. }) => {}
            Stmt::Load { .. } | Stmt::Set(..) => {}
            _ => fresh.clear(),
        }
        if let (Some(source), Stmt::Store { values, access }) = (source, &stmt) {
            store_in_loop(b, values, access, source);
            continue;
        }
        for nested in stmt.blocks_mut() {
            b.open();
            rewrite(b, std::mem::take(nested));
            *nested = b.close();
        }
        b.push(stmt);
    }
}

fn source(b: &mut Builder, values: &[Value], to: &Access, fresh: &[(Vec<Value>, Access)]) -> Option<Source> {
    let repeats =
        |period: &usize| values.len().is_multiple_of(*period) && values[*period..] == values[..values.len() - period];
    if let Some(period) = (1..=LONGEST_PERIOD).find(repeats) {
        return Some(Source::Repeat(period));
    }
    if let Some((_, from)) = fresh.iter().find(|(results, from)| results == values && from.buffer != to.buffer) {
        return Some(Source::Copy(*from));
    }
    let table = values.iter().map(|value| b.as_constant(*value)).collect::<Option<_>>()?;
    let (buffer, scalar) = (BufferId(b.kernel.buffers.len() as u32), b.type_of(values[0]));
    b.kernel.buffers.push(Buffer { name: String::new(), scalar, storage: Storage::Table(table) });
    Some(Source::Copy(Access { buffer, index: b.constant(0i64), offset: 0, allowed: b.constant(true), ..*to }))
}

fn store_in_loop(b: &mut Builder, values: &[Value], to: &Access, source: Source) {
    let period = if let Source::Repeat(period) = source { period } else { 1 };
    let [start, end, step] = [0, values.len(), period].map(|bound| b.constant(bound as i64));
    let (counter, scalar) = (b.kernel.new_value(b.type_of(start)), b.type_of(values[0]));
    b.open();
    let at = |b: &mut Builder, first: &Access| Access {
        index: b.binary(BinaryOp::Add, first.index, counter),
        align: scalar.bytes(),
        ..*first
    };
    let values = match source {
        Source::Repeat(_) => values[..period].to_vec(),
        Source::Copy(from) => {
            let (results, access) = (vec![b.kernel.new_value(scalar)], at(b, &from));
            b.push(Stmt::Load { results: results.clone(), access });
            results
        }
    };
    let access = at(b, to);
    b.push(Stmt::Store { values, access });
    let (body, unroll) = (b.close(), Unroll::By(1));
    b.push(Stmt::For(For { counter, start, end, step, inclusive: false, may_wrap: false, unroll, body, loc: to.loc }));
}
