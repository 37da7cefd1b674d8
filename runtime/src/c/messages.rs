//! The text of faults and of `print`, as C writes it.

use kern_ir::{Form, Kernel, Loc, Message, Piece, Scalar, Site};

use super::{scalar_type, string};

const IN_THREAD: &str = "    kern_say(&text, \", in thread \");\n";

/// `FILE:LINE:COLUMN`
pub(super) fn position(kernel: &Kernel, loc: Loc) -> String {
    let place = kernel.user_place(loc);
    format!("{}:{}:{}", kernel.source(place).portable_path, place.line, place.column)
}

/// What stands before a fault's message.
pub(super) fn fault_start(kernel: &Kernel, loc: Loc) -> String {
    format!("{}: fault in `{}`: ", position(kernel, loc), kernel.signature.key)
}

/// Defines `int NAME(uint32_t site, const uint64_t* arguments, const int64_t* thread)`, which sets the last error
/// for a failed check and returns 3. Its parameters are those of [`crate::Fault::of_check`] and [`crate::Thread::new`].
pub fn fault_function(kernel: &Kernel, name: &str) -> String {
    let case = |site: &Site| put(&fault_start(kernel, site.loc)) + &render(&site.message);
    let cases = cases(kernel, |site| site.fault.map(|_| case(site)));
    let thread = match &kernel.signature.form {
        _ if kernel.signature.is_host() => "    (void)thread, kern_put(&text, \"\", 0);\n".to_owned(),
        Form::Flat(extents) => format!("{IN_THREAD}    kern_say_tuple(&text, thread, {}, false);\n", extents.len()),
        Form::Blocks { .. } => format!(
            "{IN_THREAD}    kern_say_tuple(&text, thread + 3, 3, true);\n    kern_say(&text, \" of block \");\n    \
             kern_say_tuple(&text, thread, 3, true);\n"
        ),
    };
    // The text is cut short of the buffer's end, so that the thread always fits.
    format!(
        "KERN_HELPER int {name}(uint32_t site, const uint64_t* arguments, const int64_t* thread) {{
    kern_text text = {{kern_error, 0, sizeof kern_error - 160}};
{cases}    text.size = sizeof kern_error;
{thread}    return kern_failed(3);
}}
"
    )
}

/// Defines `void NAME(uint32_t site, const uint64_t* arguments)`, which writes a `print`'s line to standard output.
pub fn print_function(kernel: &Kernel, name: &str) -> String {
    // An `f64` has up to 309 digits before its point.
    let longest = |piece: &Piece| match piece {
        Piece::Text(text) => text.len(),
        Piece::Hole { precision, .. } => 320 + precision.unwrap_or(0) as usize,
    };
    let prints = kernel.sites.iter().filter(|site| site.fault.is_none());
    let size = prints.map(|site| site.message.0.iter().map(longest).sum::<usize>()).max().unwrap_or(0) + 2;
    let cases = cases(kernel, |site| site.fault.is_none().then(|| render(&site.message)));
    format!(
        "KERN_HELPER void {name}(uint32_t site, const uint64_t* arguments) {{
    kern_text text = {{(char*)malloc({size}), 0, {size}}};
    if (!text.data) return;
{cases}    kern_put(&text, \"\\n\", 1);
    fwrite(text.data, 1, text.length, stdout);
    free(text.data);
}}
"
    )
}

fn cases(kernel: &Kernel, body: impl Fn(&Site) -> Option<String>) -> String {
    let case = |(id, site)| Some(format!("    case {id}:\n{}        break;\n", body(site)?));
    let cases: String = kernel.sites.iter().enumerate().filter_map(case).collect();
    format!("    (void)arguments;\n    switch (site) {{\n{cases}    default:\n        break;\n    }}\n")
}

fn put(text: &str) -> String {
    format!("        kern_put(&text, {}, {});\n", string(text), text.len())
}

fn render(message: &Message) -> String {
    let mut holes = 0..;
    let piece = |piece: &Piece| {
        let (ty, precision) = match piece {
            Piece::Text(text) => return put(text),
            Piece::Hole { ty, precision } => (*ty, *precision),
        };
        let (bits, c_type) = (format!("arguments[{}]", holes.next().unwrap_or(0)), scalar_type(ty));
        let call = match ty {
            Scalar::Bool => format!("kern_say(&text, \"%s\", (uint8_t){bits} ? \"true\" : \"false\")"),
            _ if ty.is_signed() => format!("kern_say(&text, \"%lld\", (long long)({c_type}){bits})"),
            _ if ty.is_int() => format!("kern_say(&text, \"%llu\", (unsigned long long)({c_type}){bits})"),
            _ => {
                let (digits, places) = (if ty == Scalar::F64 { 17 } else { 9 }, precision.map_or(-1, i64::from));
                format!("kern_say_float(&text, kern_from_{ty}({bits}), {digits}, {places})")
            }
        };
        format!("        {call};\n")
    };
    message.0.iter().map(piece).collect()
}
