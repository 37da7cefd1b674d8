//! What a build read, in the syntax of `cc -MD -MP`, which Make, Ninja and CMake all take.

use std::io;
use std::path::{Path, PathBuf};

pub(super) fn text(outputs: &[PathBuf], inputs: &[PathBuf]) -> io::Result<Vec<u8>> {
    let words = |paths: &[PathBuf]| paths.iter().map(|path| word(path)).collect::<io::Result<Vec<_>>>();
    let (outputs, inputs) = (words(outputs)?, words(inputs)?);
    let mut text = [&outputs.join(&b' ')[..], b": ", &inputs.join(&b' '), b"\n"].concat();
    // Without a rule of its own, a deleted import would stop Make.
    inputs.iter().for_each(|input| text.extend([b"\n", &input[..], b":\n"].concat()));
    Ok(text)
}

fn word(path: &Path) -> io::Result<Vec<u8>> {
    let mut word = Vec::new();
    for &byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            b'\n' | b'\r' | b'\t' => {
                return Err(io::Error::other(format!("a rule cannot name {path:?}, which has a line break or a tab")));
            }
            b'\\' if cfg!(windows) => word.push(b'/'),
            b':' if cfg!(windows) => word.push(byte),
            b' ' | b'#' | b':' => word.extend([b'\\', byte]),
            b'$' => word.extend(b"$$"),
            _ => word.push(byte),
        }
    }
    Ok(word)
}
