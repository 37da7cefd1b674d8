//! The module `coop`, against plain loops, on every back end that this machine has.

mod case;
mod emitted;
mod examples;
mod movement;
mod reductions;
mod reference;
mod sorts;
mod syncs;
mod transfers;
