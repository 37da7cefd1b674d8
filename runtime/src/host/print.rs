//! A host program as text.

use std::fmt;

use kern_ir::Term;

use super::{AddressRule, HostProgram, ShapeRule, Solve, Step, Subject};

impl fmt::Display for HostProgram {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "host {} {{", self.signature)?;
        self.steps.iter().filter_map(|step| self.line(step)).try_for_each(|line| writeln!(f, "  {line}"))?;
        f.write_str("}")
    }
}

fn list(items: impl Iterator<Item = impl ToString>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl HostProgram {
    /// A step that can do nothing has none.
    fn line(&self, step: &Step) -> Option<String> {
        let signature = &self.signature;
        let name = |param: usize| &signature.params[param].name;
        let array = |array: usize| &self.param_of(array).name;
        let terms = |terms: &[Term]| list(terms.iter().map(|&term| signature.term_text(term)));
        Some(match step {
            &Step::Take { param } => self.is_passed(param).then(|| format!("take {}", name(param)))?,
            Step::Strides { array: own } => format!("strides {}", array(*own)),
            Step::Alias { array: own, of } => format!("{} = alias {}", array(*own), array(*of)),
            Step::Dim { dim, from, solve } => {
                let axis = if from.is_leading { "..".to_owned() } else { from.index.to_string() };
                let solved = match solve {
                    Solve::Same => String::new(),
                    Solve::Divide(by) => format!(" / {by}"),
                    Solve::Subtract(by) => format!(" - {by}"),
                };
                format!("{} = dim {}, {axis}{solved}", signature.dims[*dim], name(from.param))
            }
            Step::Evaluate => "evaluate".to_owned(),
            Step::Require(check) => match check.subject {
                Subject::Requires => format!("require {}", terms(&[check.term])),
                Subject::Dimension { .. } | Subject::Extent => format!("require length({})", terms(&[check.term])),
            },
            Step::Shape(ShapeRule { array: own, lengths, peers }) => match peers {
                None => format!("shape {}, [{}]", array(*own), terms(lengths)),
                Some(peers) => {
                    let peers = list(peers.iter().map(|&peer| name(peer)));
                    format!("shape {}, [..{}] like {peers}", array(*own), terms(lengths))
                }
            },
            Step::RequireAddress(check) => match check.rule {
                AddressRule::NonNull => format!("require non_null({})", array(check.array)),
                AddressRule::Aligned => {
                    format!("require aligned({}, {})", array(check.array), self.arrays[check.array].align)
                }
                AddressRule::Disjoint => {
                    let rivals = list(check.rivals(&self.arrays, check.array).map(array));
                    (!rivals.is_empty()).then(|| format!("require disjoint({}, {rivals})", array(check.array)))?
                }
            },
            Step::Extents(extents) => format!("extents = [{}]", terms(extents)),
            Step::Fill { array: filled } => format!("fill {}", array(*filled)),
            Step::Launch => format!("launch ({})", list(self.slots.arguments().map(|field| field.name(signature)))),
        })
    }
}
