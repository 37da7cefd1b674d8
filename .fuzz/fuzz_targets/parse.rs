//! Any text gives a tree, and every span in it and in its errors can be cut from the text.
#![no_main]

use kern_grammar::visit::walk;
use kern_grammar::{FileId, Span, parse_expression, parse_module};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let is_valid = |span: Span| text.get(span.range()).is_some();
    let module = parse_module(FileId(0), text);
    walk(&module.tree, |node| {
        assert!(is_valid(node.span()), "{node:?}");
        true
    });
    for error in module.errors.iter().chain(&parse_expression(FileId(0), text).errors) {
        let others = error.fix.iter().map(|fix| fix.span).chain(error.label.iter().map(|(span, _)| *span));
        assert!(others.chain([error.span]).all(is_valid), "{error:?}");
    }
});
