//! Why lowering an expression gave no value.

use std::panic::Location;

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;

pub enum Halt {
    /// Control does not get past it.
    Diverged,
    /// Lowering itself found these errors.
    Errors(Vec<Diagnostic>),
    /// It met code in which the checker has reported an error.
    Reported,
    /// It depends on a constant whose value is not known.
    Dependent,
    /// It sees this flat parameter as one row, which the strides of this variant do not allow.
    NeedsCopy(usize),
    /// The array variable of this number is given a view with strides.
    NeedsStrides(usize),
    /// The typed tree broke one of its own rules, as this line of the compiler noticed.
    Bug(&'static Location<'static>),
}

pub type Lowered<T = super::Val> = Result<T, Halt>;

impl From<Diagnostic> for Halt {
    fn from(diagnostic: Diagnostic) -> Halt {
        Halt::Errors(vec![diagnostic])
    }
}

impl Halt {
    #[track_caller]
    pub fn bug() -> Halt {
        Halt::Bug(Location::caller())
    }

    /// What to say of the kernel with this name. Where a tree with gaps `is_expected`, the gaps are no news.
    pub fn diagnostics(self, name: Span, is_expected: bool) -> Vec<Diagnostic> {
        vec![match self {
            Halt::Errors(errors) => return errors,
            Halt::Diverged | Halt::NeedsCopy(_) => return Vec::new(),
            _ if is_expected => return Vec::new(),
            Halt::Reported | Halt::Dependent => {
                Diagnostic::new(Code::NotConstant, name, "this kernel depends on a constant whose value is not known")
                    .help("a `const` or a factory's own code cannot use the shape of a block")
            }
            Halt::NeedsStrides(_) => return Halt::bug().diagnostics(name, false),
            Halt::Bug(at) => Diagnostic::new(Code::Internal, name, "the compiler failed on this kernel").help(format!(
                "this is a fault in Kern ({}:{}), not in the program",
                at.file(),
                at.line()
            )),
        }]
    }
}
