//! The vector IR as C with GNU vector types, for GCC and Clang.
//!
//! The text holds numbers, the caller's name for the function, and names of the C library: nothing of the user's.

mod memory;
mod ops;
mod types;

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::compile::Vectorised;
use crate::passes;
use crate::vir::{Block, Edge, End, Function, Isa, Item, Op, TEMPORARY_BYTES, Value};
use types::name_of;

/// What the functions of one file need before them.
pub fn prelude(functions: &str) -> String {
    // That header takes longer to compile than most kernels.
    let intrinsics = if functions.contains("_mm") { "#include <immintrin.h>\n" } else { "" };
    format!("{intrinsics}{}", include_str!("c/prelude.h").replace('\r', ""))
}

/// The processor's features that code for these vectors may use, by the names of GCC.
pub fn features(isa: Isa) -> &'static [&'static str] {
    const ALL: [&str; 10] =
        ["sse4.2", "popcnt", "avx2", "fma", "bmi", "bmi2", "avx512f", "avx512vl", "avx512dq", "avx512bw"];
    if isa == Isa::Avx512 { &ALL } else { &ALL[..6] }
}

/// What [`stack_bytes`] needs before it.
pub const IF_OPTIMISED: &str = "#ifdef __OPTIMIZE__\n#define KERN_IF_OPTIMISED(yes, no) (yes)\n\
                                #else\n#define KERN_IF_OPTIMISED(yes, no) (no)\n#endif\n";

/// A C expression for the most stack that the function takes. Without optimisation each value has places of its own.
pub fn stack_bytes(code: &Vectorised, isa: Isa) -> String {
    let fixed = 4096 + code.func.temporaries * TEMPORARY_BYTES;
    let live = passes::measure(&code.func, &code.graph, isa).live;
    format!("{fixed} + KERN_IF_OPTIMISED({}, {})", 4 * live * isa.bytes() + code.size(), 6 * code.size() * isa.bytes())
}

/// The definition of the entry `name`, without its linkage.
pub fn function(Vectorised { func, graph, .. }: &Vectorised, isa: Isa, name: &str) -> String {
    let [words, frame, first, end] = [0, 1, 2, 3].map(|i| func[Block(0)].parameters[i]);
    let mut text = format!(
        "KERN_TARGET(\"{}\", {})\nint32_t {name}(uint64_t* words, uint64_t* frame, uint64_t {first}, uint64_t {end}) {{\n    \
         const uint64_t {words} = (uintptr_t)words, {frame} = (uintptr_t)frame;\n    (void){words}, (void){frame};\n",
        features(isa).join(","),
        8 * isa.bytes(),
    );
    let mut line = |line: std::fmt::Arguments| _ = writeln!(text, "{line}");
    let insts = || graph.order.iter().flat_map(|&block| &func[block].body).map(|&value| &func[value]);
    let declarations = insts().filter_map(|inst| match &inst.op {
        Op::Temporary(number) => Some(format!("_Alignas(64) char room{number}[{TEMPORARY_BYTES}] = {{0}};")),
        Op::Table(number) => {
            let bytes: Vec<_> = func.tables[*number].iter().map(u8::to_string).collect();
            Some(format!("static _Alignas(64) const uint8_t table{number}[] = {{{}}};", bytes.join(",")))
        }
        // The compiler must not put its own result in the place of the library's.
        Op::Call(name) => Some(format!("static __typeof__({name})* const volatile call_{name} = {name};")),
        _ => None,
    });
    declarations.collect::<BTreeSet<_>>().iter().for_each(|declaration| line(format_args!("    {declaration}")));
    for &parameter in graph.order[1..].iter().flat_map(|&block| &func[block].parameters) {
        line(format_args!("    {} {parameter};", name_of(func[parameter].ty)));
    }
    for &block in &graph.order {
        if block != Block(0) {
            line(format_args!("b{}:;", block.0));
        }
        for &value in &func[block].body {
            let (ty, expression) = (func[value].ty, ops::expression(func, value));
            match ty.item {
                Item::Nothing => line(format_args!("    {expression};")),
                _ if func[value].op.has_effect() => {
                    line(format_args!("    {} {value} = {expression}; (void){value};", name_of(ty)))
                }
                _ => line(format_args!("    {} {value} = {expression};", name_of(ty))),
            }
        }
        match &func[block].end {
            End::Jump(edge) => line(format_args!("    {}", jump(func, edge))),
            End::Branch(condition, [yes, no]) => {
                let test = match [yes, no].map(|edge| func[edge.to].is_cold) {
                    [a, b] if a == b => condition.to_string(),
                    [_, is_no_cold] => format!("KERN_NEARLY_ALWAYS({condition} != 0, {})", u8::from(is_no_cold)),
                };
                line(format_args!("    if ({test}) {}\n    {}", jump(func, yes), jump(func, no)));
            }
            End::Return(status) => line(format_args!("    return {status};")),
            End::Open => unreachable!("a block that is reached has an end"),
        }
    }
    text + "}\n"
}

/// All the arguments are read before any parameter is set.
fn jump(func: &Function, Edge { to, arguments }: &Edge) -> String {
    let moves: Vec<_> = func[*to].parameters.iter().zip(arguments).filter(|(to, from)| to != from).collect();
    if moves.is_empty() {
        return format!("goto b{};", to.0);
    }
    let reads = moves.iter().map(|&(&to, from)| format!("{} new_{to} = {from}; ", name_of(func[to].ty)));
    let writes = moves.iter().map(|(to, _)| format!("{to} = new_{to}; "));
    format!("{{ {}goto b{}; }}", reads.chain(writes).collect::<String>(), to.0)
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "v{}", self.0)
    }
}
