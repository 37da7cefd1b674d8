//! The call around a cursor. It is found among the tokens, so it need not be finished.

use kern_frontend::names::NameKind;
use kern_grammar::ast::Function;
use kern_grammar::{FileId, Kind};
use kern_typeck::BuiltinFunction;

use crate::analysis::Analysis;
use crate::declarations::{Declaration, builtins};

pub struct Call<'a> {
    /// The token of the callee's name.
    pub name: usize,
    /// How many arguments come before the cursor's, a method's receiver among them.
    pub position: usize,
    /// The name of the cursor's argument, if it has one.
    pub label: Option<&'a str>,
    /// The names of the arguments before it.
    pub earlier_labels: Vec<&'a str>,
}

impl Call<'_> {
    /// The place among a function's parameters of the one that the cursor's argument is for.
    pub fn parameter(&self, function: &Function) -> Option<usize> {
        match self.label {
            Some(label) => function.params.iter().position(|param| &*param.name.text == label),
            None => Some(self.position).filter(|&at| at < function.params.len() && self.earlier_labels.is_empty()),
        }
    }
}

impl Analysis {
    pub fn call_around(&self, offset: u32) -> Option<Call<'_>> {
        let (mut depth, mut commas, mut labels) = (0, 0, Vec::new());
        let cursor = self.token_from(offset);
        for index in (0..cursor).rev() {
            let kind = self.kind(index);
            if depth == 0 && matches!(kind, Kind::Comma | Kind::OpenParen) {
                let is_named = self.kind(index + 1).is_name() && self.kind(index + 2) == Kind::Assign;
                labels.push(is_named.then(|| self.word(index + 1)));
            }
            match kind {
                Kind::Comma if depth == 0 => commas += 1,
                // The commas between a closure's bars are its own.
                Kind::Pipe
                    if depth == 0
                        && matches!(self.kind_before(index), Kind::Comma | Kind::OpenParen | Kind::Assign) =>
                {
                    let params = (index + 1..cursor).take_while(|&at| self.kind(at) != Kind::Pipe);
                    let own = params.filter(|&at| self.kind(at) == Kind::Comma).count().min(commas);
                    commas -= own;
                    labels.truncate(commas);
                }
                Kind::Let if depth == 0 => return None,
                Kind::OpenParen
                    if depth == 0
                        && let Some(name) = self.callee_before(index) =>
                {
                    let position = commas + usize::from(self.kind_before(name) == Kind::Dot);
                    let earlier_labels = labels.iter().skip(1).flatten().copied().collect();
                    return Some(Call { name, position, label: labels.first().copied().flatten(), earlier_labels });
                }
                Kind::OpenBrace if depth == 0 => return None,
                _ if kind.opens() && depth == 0 => (commas, labels) = (0, Vec::new()),
                _ => depth += i32::from(kind.closes()) - i32::from(kind.opens()),
            }
        }
        None
    }

    /// The name that a `(` calls, which generic arguments may follow.
    fn callee_before(&self, paren: usize) -> Option<usize> {
        let mut name = paren.checked_sub(1)?;
        if self.kind(name).closes_generics() {
            let within = (0..name).rev().take_while(|&at| !matches!(self.kind(at), Kind::Semicolon | Kind::OpenParen));
            let mut angles = within.filter(|&at| self.kind(at) == Kind::Lt && self.kind_before(at) == Kind::PathSep);
            name = angles.next()?.checked_sub(2)?;
        }
        (self.kind(name).is_name() && !matches!(self.kind_before(name), Kind::Fn | Kind::Kernel)).then_some(name)
    }

    /// The functions that the name of a call may mean.
    pub fn callees(&self, name: usize) -> Vec<Declaration<'_>> {
        let (word, span) = (self.word(name), self.tokens()[name].span);
        if self.kind_before(name) == Kind::Dot {
            return self.methods(name, Some(word));
        }
        let declared = self.program.names().functions(span).filter_map(|item| self.declaration(item));
        let is_bare = self.kind_before(name) != Kind::PathSep;
        declared.chain(builtins().filter(|it| is_bare && it.name == word && it.kind() == NameKind::Function)).collect()
    }

    /// The functions that can stand at this token, after a `.`. With a `name`, only those so called.
    pub fn methods(&self, token: usize, name: Option<&str>) -> Vec<Declaration<'_>> {
        let index = self.program.index();
        let receiver = index.receivers.get(&self.tokens()[token].span).filter(|it| !it.ty.is_unknown());
        let homes: Vec<FileId> = match receiver {
            Some(receiver) => receiver.home.into_iter().collect(),
            None => self.imported_modules().map(|(_, module)| module).collect(),
        };
        let mut found: Vec<_> = homes.into_iter().flat_map(|home| self.items_of(home, true, name)).collect();
        found.extend(self.visible_items(name));
        let takes_receiver = |item: &Declaration| match receiver {
            None => item.item.function().is_some_and(|function| !function.params.is_empty()),
            Some(it) if item.is_builtin => BuiltinFunction::named(item.name).is_some_and(|f| f.is_method_of(&it.ty)),
            Some(it) => index.is_method_of(item.item, &it.ty),
        };
        let mut seen = std::collections::HashSet::new();
        found.retain(|item| {
            item.item.is_function() && takes_receiver(item) && seen.insert(std::ptr::from_ref(item.item))
        });
        found
    }
}
