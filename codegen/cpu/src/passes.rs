//! The passes over the vector IR, which both tiers share.

mod cold;
mod dead;
mod hoist;
mod pressure;

pub use pressure::{Pressure, measure};

use crate::vir::{Function, Graph};

pub fn run(func: &mut Function) -> Graph {
    let graph = Graph::new(func);
    dead::forward_parameters(func, &graph);
    dead::remove(func, &graph);
    hoist::share_and_hoist(func, &graph);
    cold::sink(func, &graph);
    graph
}
