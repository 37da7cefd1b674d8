//! Commands as text. A callee stands as its key and digest, so a host function's digest covers all that it calls.

use std::fmt::{self, Formatter};

use super::Command;
use crate::Value;
use crate::text::list;

impl Command {
    pub(crate) fn write(&self, f: &mut Formatter, operands: &[Value]) -> fmt::Result {
        let (arrays, operands) = (self.arrays(), list(operands));
        let arrays = list(&arrays);
        match self {
            Command::Allocate { scalars, .. } => write!(f, "allocate<{scalars}>[{arrays}]({operands})"),
            Command::Bind { .. } => write!(f, "bind[{arrays}]"),
            Command::Release { .. } => write!(f, "release[{arrays}]"),
            Command::Fill { .. } => write!(f, "fill[{arrays}]({operands})"),
            Command::Copy { .. } => write!(f, "copy[{arrays}]({operands})"),
            Command::Address { var, .. } => write!(f, "address[{arrays}]({operands}) into var{}", var.0),
            Command::Call { callee, .. } => {
                write!(f, "call {}#{}[{arrays}]({operands})", callee.kernel.signature.key, callee.digest)
            }
            Command::Push { .. } => write!(f, "push[{arrays}]({operands})"),
            Command::Pop { vars, .. } => {
                write!(f, "pop[{arrays}]({})", list(vars.iter().map(|var| format!("var{}", var.0))))
            }
        }
    }
}
