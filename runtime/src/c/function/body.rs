//! The statements of one host function. Its scalars are the words of `v`, and its arrays are `a`.

use std::collections::HashMap;

use kern_ir::host::{Callee, Command, Passed};
use kern_ir::{Access, BufferId, Check, For, Input, Kernel, Loc, Op, ParamKind, Scalar, Stmt, Storage, Value, Var};

use super::scalars::{bits, operation};
use crate::c::messages::{fault_start, position};
use crate::c::{scalar_type, string};
use crate::function::OVERLAPPING_COPY;
use crate::host::{HostProgram, Slots};

struct Printer<'a> {
    kernel: &'a Kernel,
    base: &'a str,
    launchers: &'a HashMap<[u8; 32], String>,
    slots: Slots,
    /// Where each value array starts in `v`, after the values and the variables.
    locals: Vec<usize>,
    code: String,
    depth: usize,
}

/// Defines `BASE_body`, which takes the words of a launch.
pub fn function(kernel: &Kernel, base: &str, launchers: &HashMap<[u8; 32], String>) -> String {
    let slots = Slots::new(&kernel.signature);
    let mut printer = Printer { kernel, base, launchers, slots, locals: Vec::new(), code: String::new(), depth: 1 };
    let mut words = kernel.values.len() + kernel.vars.len() + 1;
    for (id, buffer) in kernel.buffers.iter().enumerate() {
        printer.locals.push(words);
        match &buffer.storage {
            Storage::Local { len } => words += *len as usize,
            Storage::Table(items) => {
                let items: String = items.iter().map(|item| format!("{:#x}u, ", item.bits)).collect();
                printer.line(format!("KERN_HELPER const uint64_t table{id}[] = {{{items}0}};"));
            }
            &Storage::Param(param) => printer.line(format!(
                "a[{id}].address = (char*)(uintptr_t)words[{}];",
                printer.slots.param(param as usize).index()
            )),
            Storage::Shared { .. } => {}
        }
    }
    printer.line(format!("KERN_STEP(kern_enter(&frame, option, a, {}, {words}));", kernel.buffers.len()));
    printer.line("v = frame.words, (void)v, (void)words;".to_owned());
    kernel.body.iter().for_each(|stmt| printer.stmt(stmt));
    format!(
        "static int {base}_body(const uint64_t* words, kern_option option) {{
    kern_array a[{}] = {{{{NULL, NULL}}}};
    kern_frame frame;
    uint64_t* v;
    int code;
{}end:
    return kern_leave(&frame, code);
}}
",
        kernel.buffers.len() + 1,
        printer.code,
    )
}

fn integer(value: Value) -> String {
    format!("(int64_t){}", bits(value))
}

/// The C of an array's items. It may not be empty.
fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("{{{}0}}", items.into_iter().map(|item| item + ", ").collect::<String>())
}

impl Printer<'_> {
    fn line(&mut self, line: String) {
        self.code += &format!("{:1$}{line}\n", "", 4 * self.depth.min(16));
    }

    fn block(&mut self, head: String, body: &[Stmt]) {
        self.line(format!("{head}{{"));
        self.depth += 1;
        body.iter().for_each(|stmt| self.stmt(stmt));
        self.depth -= 1;
        self.line("}".to_owned());
    }

    /// Makes a call that may fail, after some declarations.
    fn step(&mut self, declarations: &str, call: String) {
        self.line(format!("{{ {declarations}KERN_STEP({call}); }}"));
    }

    fn var(&self, var: Var) -> String {
        format!("v[{}]", self.kernel.values.len() + var.index())
    }

    fn size(&self, buffer: BufferId) -> u32 {
        self.kernel.buffer(buffer).scalar.bytes()
    }

    fn address(&self, buffer: BufferId, offset: &str) -> String {
        format!("kern_at(a[{}], {offset}, {})", buffer.0, self.size(buffer))
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if let Some((command, operands, loc)) = self.kernel.command(stmt) {
            return self.command(command, operands, loc);
        }
        let arguments =
            |values: &[Value]| format!("const uint64_t holes[] = {}; ", list(values.iter().copied().map(bits)));
        match stmt {
            Stmt::Let(value, Op::Check(Check { condition, site, arguments: holes, .. })) => {
                let fault = format!("kern_own_fault(&frame, {}_fault({}, holes, NULL))", self.base, site.0);
                self.line(format!("if (!({} = {}))", bits(*value), bits(*condition)));
                self.step(&arguments(holes), fault);
            }
            Stmt::Let(value, op) => {
                self.line(format!("{} = {};", bits(*value), self.value(op, self.kernel.type_of(*value))))
            }
            Stmt::Set(var, value) => self.line(format!("{} = {};", self.var(*var), bits(*value))),
            Stmt::Print { site, arguments: holes } => {
                self.line(format!("{{ {}{}_print({}, holes); }}", arguments(holes), self.base, site.0))
            }
            Stmt::Load { results, access } => self.load(results, access),
            Stmt::Store { values, access } if self.kernel.is_on_device(access.buffer) => {
                self.fill(self.address(access.buffer, &index(access)), "1", values)
            }
            Stmt::Store { values, access } => {
                for (item, value) in values.iter().enumerate() {
                    self.line(format!("{} = {};", self.item(access, item), bits(*value)));
                }
            }
            Stmt::If { condition, then, otherwise, .. } => {
                self.block(format!("if ({}) ", bits(*condition)), then);
                if !otherwise.is_empty() {
                    self.block("else ".to_owned(), otherwise);
                }
            }
            Stmt::Loop { body, .. } => self.block("for (;;) ".to_owned(), body),
            Stmt::For(For { counter, start, end, step, inclusive, body, .. }) => {
                let (name, less) = (format!("i{}", counter.0), if *inclusive { "<=" } else { "<" });
                let test = format!("{} = (uint64_t){name}, {name} {less} {}", bits(*counter), integer(*end));
                self.block(
                    format!("for (kern_term {name} = {}; {test}; {name} += {}) ", integer(*start), bits(*step)),
                    body,
                );
            }
            Stmt::Scope { label, body } => {
                self.block(String::new(), body);
                self.line(format!("past{}: __attribute__((unused));", label.0));
            }
            Stmt::Exit { label, .. } => self.line(format!("goto past{};", label.0)),
            // No other statement has an effect on the host.
            _ => {}
        }
    }

    fn value(&self, op: &Op, ty: Scalar) -> String {
        match *op {
            Op::Input(Input::Scalar { param, item }) => {
                format!("words[{}]", self.slots.param(param as usize).index() + item as usize)
            }
            Op::Input(Input::Dim(dim)) => format!("words[{}]", self.slots.dim(dim as usize).index()),
            Op::Get(var) => self.var(var),
            _ => operation(self.kernel, op, ty).expect("it was verified"),
        }
    }

    /// A scalar of a table or a value array.
    fn item(&self, access: &Access, item: usize) -> String {
        match self.kernel.buffer(access.buffer).storage {
            Storage::Table(_) => format!("table{}[{} + {item}]", access.buffer.0, index(access)),
            _ => format!("v[{} + {}]", index(access), self.locals[access.buffer.index()] + item),
        }
    }

    fn load(&mut self, results: &[Value], access: &Access) {
        if !self.kernel.is_on_device(access.buffer) {
            let items: Vec<_> = results
                .iter()
                .enumerate()
                .map(|(item, to)| format!("{} = {};", bits(*to), self.item(access, item)))
                .collect();
            return self.line(items.join(" "));
        }
        let (ty, from) = (self.kernel.buffer(access.buffer).scalar, self.address(access.buffer, &index(access)));
        let test = if ty == Scalar::Bool { " != 0" } else { "" };
        let items: String =
            results.iter().enumerate().map(|(item, to)| format!("{} = got[{item}]{test}; ", bits(*to))).collect();
        let declaration = format!("uint{}_t got[{}];", 8 * ty.bytes(), results.len());
        self.line(format!("{{ {declaration} KERN_STEP(kern_device_read(got, {from}, sizeof got, option)); {items}}}"));
    }

    fn fill(&mut self, to: String, count: &str, element: &[Value]) {
        let (mut packed, mut size) = (String::new(), 0);
        for value in element {
            let bytes = self.kernel.type_of(*value).bytes();
            packed += &format!("memcpy(element + {size}, &{}, {bytes}); ", bits(*value));
            size += bytes;
        }
        if size > 0 {
            let fill = format!("kern_device_fill({to}, (int64_t)({count} * {size}), element, {size}, option)");
            self.step(&format!("char element[{size}]; {packed}"), fill);
        }
    }

    fn command(&mut self, command: &Command, operands: &[Value], loc: Loc) {
        let place = || fault_start(self.kernel, loc);
        match command {
            Command::Allocate { array, scalars } => {
                let element = u64::from(self.size(*array)) * u64::from(*scalars);
                let shape = list(operands.iter().copied().map(integer).chain([element.to_string()]));
                let allocate =
                    format!("kern_allocate(&frame, &a[{}], shape, {}, {})", array.0, operands.len(), string(place()));
                self.step(&format!("const int64_t shape[] = {shape}; "), allocate);
            }
            Command::Bind { to, from } => self.line(format!("kern_bind(&a[{}], a[{}]);", to.0, from.0)),
            Command::Release { array } => self.line(format!("kern_release(&a[{}]);", array.0)),
            Command::Fill { array } => {
                self.fill(self.address(*array, &bits(operands[0])), &bits(operands[1]), &operands[2..])
            }
            Command::Copy { to, from } => {
                let [start, source, count] = [0, 1, 2].map(|at| bits(operands[at]));
                let (bytes, overlap) = (format!("{count} * {}", self.size(*to)), string(place() + OVERLAPPING_COPY));
                let (to, from) = (self.address(*to, &start), self.address(*from, &source));
                self.step("", format!("kern_copy(&frame, {to}, {from}, {bytes}, {overlap})"));
            }
            Command::Address { array, var } => {
                self.line(format!("{} = (uintptr_t){};", self.var(*var), self.address(*array, &bits(operands[0]))))
            }
            Command::Call { callee, arrays } => self.call(callee, arrays, operands, loc),
            Command::Push { arrays } => {
                operands.iter().for_each(|value| self.step("", format!("kern_push(&frame, {}, NULL)", bits(*value))));
                arrays.iter().for_each(|array| self.step("", format!("kern_push(&frame, 0, &a[{}])", array.0)));
            }
            Command::Pop { arrays, vars } => {
                arrays.iter().rev().for_each(|array| self.line(format!("kern_pop(&frame, &a[{}]);", array.0)));
                vars.iter().rev().for_each(|var| self.line(format!("{} = kern_pop(&frame, NULL);", self.var(*var))));
            }
        }
    }

    fn call(&mut self, callee: &Callee, arrays: &[BufferId], operands: &[Value], loc: Loc) {
        let (signature, program) = (&callee.kernel.signature, HostProgram::new(&callee.kernel.signature));
        let interface = program.interface();
        let (passed, dims) = Passed::split(signature, arrays, operands).expect("it was verified");
        let (mut declarations, mut arguments, mut all_strides) = (String::new(), Vec::new(), Vec::new());
        for (at, (passed, param)) in passed.iter().zip(&signature.params).enumerate() {
            match (passed, &param.kind) {
                _ if interface.parts[at].alias_of.is_some() => {}
                (Passed::Array { buffer, offset, strides, .. }, _) => {
                    arguments.push(self.address(*buffer, &bits(*offset)));
                    let scalars = program.element(at).count().max(1);
                    all_strides.extend(strides.iter().map(|stride| format!("{} / {scalars}", integer(*stride))));
                }
                (_, ParamKind::Array { .. }) => arguments.push("NULL".to_owned()),
                _ => {
                    let (ty, count) = (scalar_type(param.element.scalar), param.element.count().max(1));
                    declarations += &format!("{ty} p{at}[{count}] = {{0}}; ");
                    if let Passed::Scalars(values) = passed {
                        let copy = |(item, value): (usize, &Value)| {
                            format!("memcpy(p{at} + {item}, &{}, sizeof *p{at}); ", bits(*value))
                        };
                        declarations.extend(values.iter().enumerate().map(copy));
                    }
                    arguments.push(format!("{}p{at}", if param.element.shape.is_empty() { "*" } else { "" }));
                }
            }
        }
        let arguments = arguments.into_iter().chain(dims.iter().copied().map(integer)).chain(all_strides);
        let arguments: String = arguments.map(|argument| argument + ", ").collect();

        // The standard library's own calls mean nothing to its user.
        let own = self.kernel.user_place(loc);
        let note = match self.kernel.source(own).standard {
            true => String::new(),
            false => format!("\ncalled from `{}` at {}", self.kernel.signature.key, position(self.kernel, loc)),
        };
        declarations += &format!("const kern_call call = {{{}, kern_calls}}; kern_calls = &call; ", string(note));
        let refusal = string(format!("{}cannot call `{}`: ", fault_start(self.kernel, loc), signature.key));
        let launch = format!("{}({arguments}option)", self.launchers[&callee.identity()]);
        self.step(&declarations, format!("kern_called(&frame, {launch}, {}, {refusal})", !signature.is_host()));
    }
}

fn index(access: &Access) -> String {
    match access.offset {
        0 => bits(access.index),
        offset => format!("{} + (uint64_t){offset}", bits(access.index)),
    }
}
