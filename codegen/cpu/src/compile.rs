//! From an entry's tree to the vector IR, at the gang width that suits it.

use kern_ir::{Buffer, Kernel, Storage, walk};
use kern_runtime::{Error, Result};

use crate::abi::Layout;
use crate::vir::{Function, Graph, Isa};
use crate::{emit, gangs, passes, starts};

/// With this much for each thread, a gang's record is still within an instruction's reach.
const MOST_LOCAL_BYTES: u64 = 1 << 24;

pub struct Vectorised {
    pub func: Function,
    pub graph: Graph,
    /// All but its stack, which the tier knows.
    pub layout: Layout,
}

/// Takes the room from local buffers that nothing touches, such as tiles that were fused away.
fn shrink_unused(kernel: &mut Kernel) {
    let mut is_used = vec![false; kernel.buffers.len()];
    walk(&kernel.body, &mut |stmt| _ = stmt.access().inspect(|access| is_used[access.buffer.index()] = true));
    for (buffer, is_used) in kernel.buffers.iter_mut().zip(is_used) {
        if let (Storage::Local { len }, false) = (&mut buffer.storage, is_used) {
            *len = 0;
        }
    }
}

pub fn vectorise(mut kernel: Kernel, isa: Isa) -> Result<Vectorised> {
    shrink_unused(&mut kernel);
    let local_bytes = |buffer: &Buffer| match buffer.storage {
        Storage::Local { len } => u64::from(len) * u64::from(buffer.scalar.bytes()),
        _ => 0,
    };
    let bytes: u64 = kernel.buffers.iter().map(local_bytes).sum();
    if bytes > MOST_LOCAL_BYTES {
        let key = &kernel.signature.key;
        let limit = format!("the back end `cpu` allows {MOST_LOCAL_BYTES}");
        return Err(Error::usage(format!("each thread of `{key}` has {bytes} bytes of value arrays, but {limit}")));
    }
    starts::add(&mut kernel);
    let kernel = kern_opt::cpu::join_neighbours(kernel);
    let write = |width| {
        let (mut func, layout) = emit::emit(kernel.clone(), width, isa);
        let graph = passes::run(&mut func);
        Vectorised { func, graph, layout }
    };
    let widths = gangs::widths(&kernel, isa);
    let tried = write(gangs::first_try(&kernel, &widths));
    let width = gangs::choose(&widths, tried.layout.width, passes::measure(&tried.func, &tried.graph, isa), isa);
    Ok(if width == tried.layout.width { tried } else { write(width) })
}

impl Vectorised {
    /// How many instructions it has.
    pub fn size(&self) -> usize {
        self.graph.order.iter().map(|&block| self.func[block].body.len() + 1).sum()
    }
}
