//! The one error type of the library, the back ends and the command line.

use crate::Fault;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed. Each kind has its own [exit code](Error::exit_code).
///
/// The library's `Module::diagnostics` and `Module::diagnose` give diagnostics before they are rendered.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The program has errors. The text is the rendered diagnostics.
    #[error("{0}")]
    Program(String),
    /// A kernel expression from the host is wrong. The text is the rendered diagnostics.
    #[error("{0}")]
    Expression(String),
    /// A bad argument, file or lookup, or a launch that the device cannot make.
    #[error("{0}")]
    Usage(String),
    /// A fault in a kernel, or a sanitizer's finding.
    #[error("{0}")]
    Fault(Box<Fault>),
    /// The back end cannot run here. The text says what is missing, and how to get it.
    #[error("{0}")]
    Unavailable(String),
    /// The launch was stopped through its [`crate::Monitor`].
    #[error("the launch was cancelled")]
    Cancelled,
    /// A bug in Kern or in what it drives.
    #[error("internal error: {0}")]
    Internal(String),
}

impl Error {
    pub fn usage(message: impl Into<String>) -> Error {
        Error::Usage(message.into())
    }

    /// What the command line exits with, and what an exported launcher returns.
    pub fn exit_code(&self) -> u8 {
        match self {
            Error::Program(_) => 1,
            Error::Expression(_) | Error::Usage(_) => 2,
            Error::Fault(_) => 3,
            Error::Unavailable(_) => 4,
            Error::Internal(_) => 70,
            Error::Cancelled => 130,
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        Error::Fault(Box::new(fault))
    }
}
