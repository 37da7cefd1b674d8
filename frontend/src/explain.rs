//! The long explanation of each code. `docs/errors.md` is made from the same text.

use crate::Code;

/// Markdown, with a `## CODE` section for each code.
const FAMILIES: &[&str] = &[
    include_str!("../explanations/syntax.md"),
    include_str!("../explanations/names.md"),
    include_str!("../explanations/types.md"),
    include_str!("../explanations/calls.md"),
    include_str!("../explanations/constants.md"),
    include_str!("../explanations/kernels.md"),
    include_str!("../explanations/collectives.md"),
    include_str!("../explanations/internal.md"),
    include_str!("../explanations/tiles.md"),
    include_str!("../explanations/host.md"),
    include_str!("../explanations/gradients.md"),
    include_str!("../explanations/reproducible.md"),
    include_str!("../explanations/warnings.md"),
];

impl Code {
    /// What is wrong and why, with an example before and after it is mended, as Markdown.
    pub fn explanation(self) -> &'static str {
        let mut sections = FAMILIES.iter().flat_map(|family| family.split("## "));
        sections.find_map(|section| section.strip_prefix(self.id())).unwrap_or_default().trim()
    }
}
