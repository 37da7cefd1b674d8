//! A function's body, which in the standard library is parsed at its first use. A program calls few of its functions.

use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;

use crate::Span;
use crate::ast::Block;
use crate::parser::parse_block;

#[derive(Clone)]
pub struct Body {
    /// To read this parses nothing.
    pub span: Span,
    /// The whole file, if the block was left for later.
    text: &'static str,
    block: OnceLock<Box<Block>>,
}

impl Body {
    pub(crate) fn parsed(block: Block) -> Body {
        Body { span: block.span, text: "", block: Box::new(block).into() }
    }

    pub(crate) fn deferred(text: &'static str, span: Span) -> Body {
        Body { span, text, block: OnceLock::new() }
    }
}

impl Deref for Body {
    type Target = Block;

    fn deref(&self) -> &Block {
        self.block.get_or_init(|| Box::new(parse_block(self.text, self.span)))
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Block::fmt(self, f)
    }
}
