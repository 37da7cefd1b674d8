//! Barriers, shuffles and votes.

use kern_ir::Scalar::{Bool, I32, U32};
use kern_ir::uniformity::Uniformity;
use kern_ir::{Group, Kernel, Op, ShuffleMode, Stmt, Value, walk};

use super::Emitter;
use super::text::Expr;

/// The widest group that any of these statements needs to be together.
pub fn widest_collective(block: &[Stmt]) -> Group {
    let mut widest = Group::Warp(1);
    walk(block, &mut |stmt| match stmt {
        Stmt::Sync { group, .. } => widest = widest.max(*group),
        Stmt::Let(_, Op::Shuffle { width, .. } | Op::Ballot { width, .. }) => widest = widest.max(Group::Warp(*width)),
        _ => {}
    });
    widest
}

/// Whether all of a warp's threads that have not ended get to each collective together.
fn keeps_warps_whole(kernel: &Kernel) -> bool {
    let mut kernel = kernel.clone();
    // Those that skip a last `if` end.
    while let Some(Stmt::If { then, otherwise, .. }) = kernel.body.last_mut()
        && (then.is_empty() || otherwise.is_empty())
    {
        let inside = std::mem::take(if then.is_empty() { otherwise } else { then });
        kernel.body.pop();
        kernel.body.extend(inside);
    }
    kernel.signature.form.block_size().is_multiple_of(32) && Uniformity::of(&kernel).at_collectives() >= Group::Warp(32)
}

impl Emitter<'_> {
    /// The thread's place in its block.
    fn rank(&self) -> String {
        match self.kernel.signature.form.block() {
            [_, 1, 1] => "threadIdx.x".to_owned(),
            [x, _, 1] => format!("(threadIdx.y * {x}u + threadIdx.x)"),
            [x, y, _] => format!("((threadIdx.z * {y}u + threadIdx.y) * {x}u + threadIdx.x)"),
        }
    }

    /// The lane at which the thread's group of `width` starts.
    fn first_lane(&self, width: u32) -> Expr {
        Expr::compound(U32, format!("{} & {}u", self.rank(), 32 - width))
    }

    /// The lanes of the thread's group of `width`, less those that the block lacks.
    fn members(&mut self, width: u32) -> Expr {
        let threads = self.kernel.signature.form.block_size();
        let mut mask = Expr::int(U32, u32::MAX >> (32 - width));
        if width < 32 {
            mask = Expr::infix(U32, mask, "<<", self.first_lane(width));
        }
        if !threads.is_multiple_of(width) {
            let (whole, last) = (threads / 32 * 32, (1u32 << (threads % 32)) - 1);
            let present = Expr::compound(U32, format!("{} < {whole}u ? 0xffffffffu : {last:#x}u", self.rank()));
            mask = Expr::infix(U32, mask, "&", present);
        } else if width == 32 {
            return mask;
        }
        self.declare_once(format!("const u32 members{width} = {};", mask.text));
        Expr::tight(U32, format!("members{width}"))
    }

    /// The lanes that a group waits for. With a mask that is not constant, the GPU must first find who else has it.
    fn company(&mut self, width: u32) -> Expr {
        let is_whole = width < 32 && *self.keeps_warps_whole.get_or_init(|| keeps_warps_whole(self.kernel));
        self.members(if is_whole { 32 } else { width })
    }

    pub(super) fn sync(&mut self, group: Group) {
        let line = match group {
            Group::Block => "__syncthreads();".to_owned(),
            Group::Warp(width) => format!("__syncwarp({});", self.company(width)),
        };
        self.line(line);
    }

    pub(super) fn shuffle(&mut self, mode: ShuffleMode, value: Value, lane: Value, width: u32) -> Expr {
        let ty = self.kernel.type_of(value);
        let (function, lane_type) = match mode {
            ShuffleMode::Index => ("__shfl_sync", I32),
            ShuffleMode::Xor => ("__shfl_xor_sync", I32),
            ShuffleMode::Up => ("__shfl_up_sync", U32),
            ShuffleMode::Down => ("__shfl_down_sync", U32),
        };
        let moved = if ty.bytes() >= 4 { ty } else { U32 };
        let arguments = [self.company(width), self.get(value).to(moved), self.get_as(lane, lane_type)];
        Expr::call(moved, function, arguments.into_iter().chain([Expr::int(I32, width)])).to(ty)
    }

    pub(super) fn ballot(&mut self, flag: Value, width: u32) -> Expr {
        let members = self.members(width);
        let votes = Expr::call(U32, "__ballot_sync", [self.company(width), self.get(flag)]);
        match width {
            32 => votes,
            _ => Expr::infix(U32, Expr::infix(U32, votes, "&", members), ">>", self.first_lane(width)),
        }
    }

    /// Whether `flag` holds in any thread of the group.
    pub(super) fn any(&mut self, group: Group, flag: Expr) -> Expr {
        match group {
            Group::Warp(1) => flag,
            Group::Warp(width) => Expr::call(Bool, "__any_sync", [self.members(width), flag]),
            Group::Block => Expr::call(Bool, "__syncthreads_or", [flag]),
        }
    }
}
