//! Which of a host function's arrays may be the same memory, and how gradients flow between them.

use kern_ir::host::{Command, Passed};
use kern_ir::interface::{Part, Type};
use kern_ir::{BufferId, Kernel, Scalar, Signature, Stmt, Storage, Value, walk};
use rustc_hash::FxHashMap;

use crate::graph::{Graph, Node, Time};
use crate::launches::{Arguments, place};

/// A partition of the buffers, as union-find.
#[derive(Clone)]
struct Sets(Vec<usize>);

impl Sets {
    fn find(&self, buffer: BufferId) -> usize {
        let parents = std::iter::successors(Some(buffer.index()), |at| Some(self.0[*at]).filter(|parent| parent != at));
        parents.last().unwrap_or(0)
    }

    fn join(&mut self, a: BufferId, b: BufferId) {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
    }
}

pub struct Arrays {
    /// Buffers that may refer to the same memory are of one *class*.
    classes: Sets,
    /// Classes that are copied into each other have one type of element, which a signature may tell.
    families: Sets,
    elements: FxHashMap<usize, Type>,
    /// The buffer that stands for each scalar type of a class.
    views: FxHashMap<usize, Vec<(Scalar, BufferId)>>,
    /// When each statement reads, and when it writes.
    times: FxHashMap<*const Stmt, Time>,
}

impl Arrays {
    pub fn of(kernel: &Kernel) -> Arrays {
        let (mut classes, mut typed, mut copies) = (Sets((0..kernel.buffers.len()).collect()), Vec::new(), Vec::new());
        let (interface, mut mains) = (kernel.signature.interface(), FxHashMap::default());
        for (id, buffer) in crate::buffers(kernel) {
            if let Storage::Param(param) = buffer.storage {
                let part = &interface.parts[param as usize];
                classes.join(id, *mains.entry(part.alias_of.unwrap_or(param as usize)).or_insert(id));
                typed.push((id, part.ty.clone()));
            }
        }
        walk(&kernel.body, &mut |stmt| match kernel.command(stmt) {
            Some((Command::Bind { to, from }, ..)) => classes.join(*to, *from),
            Some((Command::Copy { to, from }, ..)) => copies.push((*to, *from)),
            Some((Command::Call { callee, arrays }, operands, _)) => {
                let (signature, interface) = (&callee.kernel.signature, callee.kernel.signature.interface());
                for (argument, part) in Arguments::of(signature, arrays, operands).params.iter().zip(&interface.parts) {
                    typed.extend(place(argument).map(|(array, _)| (array, part.ty.clone())));
                }
            }
            _ => {}
        });
        let mut families = classes.clone();
        copies.into_iter().for_each(|(to, from)| families.join(to, from));
        let elements = typed.into_iter().rev().map(|(array, ty)| (families.find(array), ty)).collect();
        let mut arrays =
            Arrays { classes, families, elements, views: FxHashMap::default(), times: FxHashMap::default() };
        for (id, buffer) in crate::buffers(kernel).filter(|(id, _)| kernel.is_on_device(*id)) {
            if arrays.view(id, buffer.scalar).is_none() {
                arrays.views.entry(arrays.class(id)).or_default().push((buffer.scalar, id));
            }
        }
        arrays.number(&kernel.body);
        arrays
    }

    /// All that is in one loop happens at one time, since any of it may follow any other.
    fn number(&mut self, block: &[Stmt]) {
        for stmt in block {
            let now = 2 * self.times.len() as i32 + 1;
            if let Stmt::Loop { .. } | Stmt::For(_) = stmt {
                walk(std::slice::from_ref(stmt), &mut |stmt| _ = self.times.insert(stmt, [now; 2]));
            } else {
                self.times.insert(stmt, [now, now + 1]);
                stmt.blocks().for_each(|nested| self.number(nested));
            }
        }
    }

    pub fn time(&self, stmt: &Stmt) -> Time {
        self.times[&std::ptr::from_ref(stmt)]
    }

    pub fn class(&self, array: BufferId) -> usize {
        self.classes.find(array)
    }

    pub fn views(&self, array: BufferId) -> &[(Scalar, BufferId)] {
        self.views.get(&self.class(array)).map_or(&[], Vec::as_slice)
    }

    pub fn view(&self, array: BufferId, scalar: Scalar) -> Option<BufferId> {
        self.views(array).iter().find(|(own, _)| *own == scalar).map(|(_, view)| *view)
    }

    /// `None` for an array of structs that no signature describes.
    pub fn element(&self, array: BufferId) -> Option<Type> {
        let plain = if let [(scalar, _)] = self.views(array) { Some(Type::Scalar(*scalar)) } else { None };
        plain.or_else(|| self.elements.get(&self.families.find(array)).cloned())
    }

    /// Adds the edges of a statement that touches the device, and says whether it is one. `reaches` has, for each
    /// parameter of a callee, those that it flows into.
    pub fn connect(
        &self,
        kernel: &Kernel,
        stmt: &Stmt,
        graph: &mut Graph,
        reaches: &mut dyn FnMut(&std::sync::Arc<Kernel>) -> Vec<Vec<bool>>,
    ) -> bool {
        let mut edge = |from: Node, to: Node| graph.add_at(from, to, self.time(stmt));
        match (stmt, kernel.command(stmt)) {
            (_, Some((Command::Fill { array }, operands, _))) => {
                for value in &operands[2..] {
                    self.view(*array, kernel.type_of(*value))
                        .into_iter()
                        .for_each(|to| edge((*value).into(), to.into()));
                }
            }
            (_, Some((Command::Copy { to, from }, ..))) => {
                for (scalar, from) in self.views(*from) {
                    self.view(*to, *scalar).into_iter().for_each(|to| edge((*from).into(), to.into()));
                }
            }
            (_, Some((Command::Call { callee, arrays }, operands, _))) => {
                let arguments = self.nodes(&callee.kernel.signature, arrays, operands);
                for (from, reached) in arguments.iter().zip(reaches(&callee.kernel)) {
                    for (to, _) in arguments.iter().zip(reached).filter(|(_, is_reached)| *is_reached) {
                        from.iter().for_each(|from| to.iter().for_each(|to| edge(*from, *to)));
                    }
                }
            }
            (_, Some(_)) => {}
            _ if !stmt.access().is_some_and(|access| kernel.is_on_device(access.buffer)) => return false,
            (Stmt::Load { results, access }, _) => {
                results.iter().for_each(|it| edge(access.buffer.into(), (*it).into()))
            }
            (Stmt::Store { values, access }, _) => {
                values.iter().for_each(|it| edge((*it).into(), access.buffer.into()))
            }
            _ => {}
        }
        true
    }

    /// Joins each buffer to the one that stands for it.
    pub fn connect_views(&self, kernel: &Kernel, graph: &mut Graph) {
        for (id, buffer) in crate::buffers(kernel) {
            if let Some(view) = self.view(id, buffer.scalar) {
                graph.add(id, view);
                graph.add(view, id);
            }
        }
    }

    /// What carries the gradient of each argument of a call.
    pub fn nodes(&self, callee: &Signature, arrays: &[BufferId], operands: &[Value]) -> Vec<Vec<Node>> {
        let (passed, interface) = (Arguments::of(callee, arrays, operands).params, callee.interface());
        let nodes = |(at, part): (usize, &Part)| match &passed[part.alias_of.unwrap_or(at)] {
            Passed::Scalars(scalars) => scalars.iter().map(|scalar| (*scalar).into()).collect(),
            Passed::Array { buffer, .. } => {
                self.view(*buffer, callee.params[at].element.scalar).into_iter().map(Node::Buffer).collect()
            }
            Passed::Nothing => Vec::new(),
        };
        interface.parts.iter().enumerate().map(nodes).collect()
    }
}
