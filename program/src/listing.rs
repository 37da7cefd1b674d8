//! What the root file offers to the host.

use std::sync::Arc;

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_ir::Kernel;
use rustc_hash::FxHashMap;

use crate::{LookupError, Program};

/// One of the root file's kernels, generic kernels or factories.
pub struct Listing {
    pub name: String,
    pub kind: ListingKind,
    /// As Kern source.
    pub signature: String,
    pub doc: String,
    /// The name in its declaration or binding.
    pub span: Span,
}

pub enum ListingKind {
    Kernel(Arc<Kernel>),
    Generic,
    Factory,
}

impl Program {
    /// The root file's tests in order, each with its name.
    pub fn tests(&mut self) -> Result<Vec<(String, Arc<Kernel>)>, LookupError> {
        self.checker.root_tests().iter().map(|test| Ok((test.name().0.to_owned(), self.kernel(test)?))).collect()
    }

    /// Lists the root file's kernels and factories, and warns of different kernels that were given one name.
    pub(crate) fn list(&mut self) -> Vec<Listing> {
        let (mut concrete, mut generic) = (Vec::new(), Vec::new());
        for value in self.checker.root_kernels() {
            match self.checker.default_instance(&value) {
                _ if self.checker.static_param(&value.def).is_some() => {}
                Some(instance) => concrete.push(instance),
                None => generic.push(value),
            }
        }
        let (mut listings, mut keys) = (Vec::new(), FxHashMap::default());
        for value in &concrete {
            let (Some(kernel), (name, span)) = (self.keyed(value), value.name()) else { continue };
            let key = &kernel.signature.key;
            let (first, first_name, first_span) = keys.entry(key.clone()).or_insert((kernel.clone(), name, span));
            if *first_name != name && first.digest() != kernel.digest() {
                let message = format!("`{name}` and `{first_name}` differ, but both are named `{key}`");
                let warning = Diagnostic::new(Code::SameKey, span, message)
                    .label(*first_span, "the other one")
                    .help("they cannot be exported together with `--strip-hash`; give one its own `#[name(\"..\")]`");
                self.checker.publish([warning]);
            }
            let (signature, doc) = (kernel.signature.to_string(), kernel.signature.doc.clone());
            listings.push(Listing { name: name.to_owned(), kind: ListingKind::Kernel(kernel), signature, doc, span });
        }
        let factories = self.checker.root_factories();
        let factories = factories.iter().map(|def| (def, (def.name(), def.span()), ListingKind::Factory));
        let generic = generic.iter().map(|value| (&value.def, value.name(), ListingKind::Generic));
        for (def, (name, span), kind) in generic.chain(factories) {
            let signature = self.checker.header(def).replacen(def.name(), name, 1);
            listings.push(Listing { name: name.to_owned(), kind, signature, doc: def.doc.clone(), span });
        }
        listings
    }
}
