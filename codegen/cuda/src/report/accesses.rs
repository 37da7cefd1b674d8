//! What each access in the source asks of the memory: its width, and how many transactions a warp's request takes.

use std::collections::BTreeMap;

use kern_ir::{Access, BufferId, Kernel, Loc, Stmt, Storage};
use kern_opt::Launch;
use kern_opt::warp::{LINE_BYTES, Request, SECTOR_BYTES, follow, scalars};
use kern_runtime::Plan;

use crate::emit::is_across_warp;

/// A run that merely starts within a sector takes one more than it fills, which is no fault of its order.
const TOLERATED: f64 = 1.3;
/// Up to this many times the fewest lines, a thread's other accesses mostly use the rest while the cache has it.
const NEARBY: f64 = 4.5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Load,
    Store,
    Atomic,
}

/// All the copies that the optimiser has made of one access.
pub struct Summary {
    pub loc: Loc,
    pub buffer: BufferId,
    pub kind: Kind,
    pub is_shared: bool,
    /// Whether its index comes from memory, so that its places are taken to be scattered.
    pub is_gather: bool,
    /// The bytes that a thread moves at once, in the copies that move the most.
    pub width: u32,
    /// How many sectors, or rounds of the banks, the warp asks for, and how few could hold the same bytes.
    pub transactions: f64,
    pub fewest: f64,
    /// How many times the fewest lines it asks for.
    spread: f64,
    /// The most threads of the warp that meet at one scalar.
    pub crowd: usize,
    /// The most threads that ask at once.
    pub threads: usize,
}

impl Summary {
    /// How many times the fewest transactions it takes, if that is too many.
    pub fn excess(&self) -> Option<f64> {
        Some(self.transactions / self.fewest).filter(|excess| *excess > TOLERATED)
    }

    /// Whether the warp's places are too far apart for the cache to make up for it.
    pub fn is_scattered(&self) -> bool {
        self.excess().is_some() && self.spread > NEARBY
    }

    fn text(&self, kernel: &Kernel) -> String {
        let verb = ["loads", "stores", "updates"][self.kind as usize];
        let (memory, name) = (if self.is_shared { "shared " } else { "" }, &kernel.buffer(self.buffer).name);
        let manner = match self.excess() {
            _ if self.kind == Kind::Atomic && self.crowd > 1 => {
                format!("{} threads of a warp at one place", self.crowd)
            }
            Some(_) if self.is_gather => "at places that come from memory".to_owned(),
            Some(ways) if self.is_shared => format!("with {}-way bank conflicts", ways.ceil()),
            Some(excess) => {
                let manner = if self.is_scattered() { "not coalesced" } else { "with gaps" };
                format!("{manner}: it uses {:.0}% of what it asks for", 100.0 / excess)
            }
            None if self.is_shared => "without bank conflicts".to_owned(),
            None if self.threads == 1 => "in one thread of a warp".to_owned(),
            None if self.crowd == self.threads => "at one place for a whole warp".to_owned(),
            None => "coalesced".to_owned(),
        };
        let unit = if self.width == 1 { "byte" } else { "bytes" };
        format!("{verb} {memory}`{name}`, {} {unit} a thread, {manner}", self.width)
    }
}

/// In the order of the source. It leaves out the library's scratch, and what the compiler has added.
pub fn of(kernel: &Kernel, plan: &Plan, grid: [i64; 3]) -> Vec<Summary> {
    let mut copies = BTreeMap::<_, Vec<Request>>::new();
    for request in follow(kernel, Launch(&|symbol| plan.symbol(symbol)), grid) {
        let (access, kind) = (request.access, kind(request.stmt));
        let is_shown = match kernel.buffer(access.buffer).storage {
            Storage::Param(_) => true,
            Storage::Shared { scratch, .. } => !scratch || !kernel.source(&kernel.places[access.loc.index()]).standard,
            Storage::Local { .. } | Storage::Table(_) => false,
        };
        if is_shown && access.loc != Loc::KERNEL {
            let place = kernel.user_place(access.loc);
            copies.entry((place.file, place.start, kind, access.buffer)).or_default().push(request);
        }
    }
    copies.into_values().map(|requests| summary(kernel, requests)).collect()
}

/// The accesses at each place, as the report's details.
pub fn details(kernel: &Kernel, accesses: &[Summary]) -> Vec<(String, String)> {
    let line = |summary: &Summary| super::line(kernel, summary.loc);
    let text = |alike: &[Summary]| {
        // Each field of a struct has a buffer of its own.
        let mut texts: Vec<_> = alike.iter().map(|summary| summary.text(kernel)).collect();
        texts.dedup();
        texts.join("; ")
    };
    accesses.chunk_by(|a, b| line(a) == line(b)).map(|alike| (line(&alike[0]), text(alike))).collect()
}

fn kind(stmt: &Stmt) -> Kind {
    match stmt {
        Stmt::Load { .. } => Kind::Load,
        Stmt::Store { .. } => Kind::Store,
        _ => Kind::Atomic,
    }
}

fn summary(kernel: &Kernel, requests: Vec<Request>) -> Summary {
    let (&Access { loc, buffer, .. }, kind) = (requests[0].access, kind(requests[0].stmt));
    let is_shared = !matches!(kernel.buffer(buffer).storage, Storage::Param(_));
    let (mut totals, mut crowd, mut threads) = ([0.0; 4], 0, 0);
    let (mut widths, mut rest) = (BTreeMap::<u32, f64>::new(), &requests[..]);
    while let Some(request) = rest.first() {
        let (width, lanes) = (request.width(), request.addresses.len());
        let taken = if is_shared { request.rounds() } else { request.spanned(SECTOR_BYTES) };
        let weight = request.weight * f64::from(request.bytes().div_ceil(width));
        let is_exchanged =
            kind != Kind::Atomic && is_across_warp(kernel, request.access, scalars(request.stmt) as usize);
        let [taken, lines] = [taken, request.spanned(LINE_BYTES)].map(|it| if is_exchanged { [it[1]; 2] } else { it });
        let counts = taken.into_iter().chain(lines);
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += weight * count as f64);
        *widths.entry(width).or_default() += weight * f64::from(width) * lanes as f64;
        (crowd, threads) = (crowd.max(request.crowd()), threads.max(lanes));
        // The atomics of a word stand in a row.
        rest = rest.get(if kind == Kind::Atomic { (width / request.size) as usize } else { 1 }..).unwrap_or(&[]);
    }
    let width = widths.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(width, _)| width);
    let ([transactions, fewest, lines, fewest_lines], is_gather) = (totals, requests.iter().any(|it| it.is_guess));
    let spread = lines / fewest_lines;
    Summary { loc, buffer, kind, is_shared, is_gather, width, transactions, fewest, spread, crowd, threads }
}
