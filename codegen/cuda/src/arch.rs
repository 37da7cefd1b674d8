//! What depends on a GPU's architecture, given as a number such as 90.

use kern_runtime::{Error, Result};

/// The one with `wgmma`, whose tensor cores define the bits of `@`.
pub const HOPPER: u32 = 90;

/// The number in a name such as `sm_90a`.
pub fn number(name: &str) -> Option<u32> {
    let name = name.strip_prefix("sm_")?;
    name.strip_suffix(['a', 'f']).unwrap_or(name).parse().ok()
}

/// The shared memory that a block may ask for.
pub fn shared_bytes(arch: u32) -> u32 {
    let kib = match arch {
        75 => 64,
        70 | 72 => 96,
        86 | 89 | 120 | 121 => 99,
        80 | 87 => 163,
        _ => 227,
    };
    kib << 10
}

/// What `KERN_ARCH` asks a GPU to be taken for, or else what it is.
pub fn assumed(real: u32) -> Result<u32> {
    let Some(name) = std::env::var_os("KERN_ARCH").filter(|name| !name.is_empty()) else { return Ok(real) };
    name.to_str().and_then(number).filter(|arch| *arch <= real).ok_or_else(|| {
        Error::usage(format!(
            "`KERN_ARCH` is {name:?}, and must be an architecture such as sm_80, up to this GPU's sm_{real}"
        ))
    })
}

/// What to compile a source for, to get machine code. Hopper's own instructions have a target of their own.
pub fn for_source(name: &str, source: &str) -> String {
    if number(name) == Some(HOPPER) && source.contains(crate::emit::HOPPER) { "sm_90a" } else { name }.to_owned()
}
