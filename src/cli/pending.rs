//! Stand-ins until the formatter, the server and the explanations exist.
#![allow(dead_code)]

pub mod kern_fmt {
    pub fn format(_: &str) -> Result<String, Vec<kern_frontend::Diagnostic>> {
        unimplemented!()
    }
}

pub mod kern_lsp {
    pub fn serve(_: Vec<(String, String)>, _: Vec<std::path::PathBuf>) -> std::io::Result<()> {
        unimplemented!()
    }
}
