//! The call around a cursor. It is found among the tokens, so it need not be finished.

use kern_frontend::{Imported, Modules};
use kern_grammar::ast::{Function, Generic, GenericKind, ItemKind, Param, Path, Type, TypeKind};
use kern_grammar::{FileId, Kind};
use kern_ir::Scalar;
use kern_typeck::NameKind;

use crate::analysis::Analysis;
use crate::declarations::Declaration;

/// Aliases may form a cycle, so only this many are followed.
const MAX_ALIASES: usize = 32;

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
        let (word, start) = (self.word(name), self.tokens()[name].span.start);
        let mut found = match self.kind_before(name) {
            Kind::PathSep => {
                let module = self.module_named(self.word(name.wrapping_sub(2)));
                module.map(|module| self.items_of(module, true, Some(word))).unwrap_or_default()
            }
            Kind::Dot => self.methods(name, Some(word)),
            _ => {
                let nested = self.locals_at(start).into_iter().filter_map(|local| self.declaration(local.item?));
                nested.filter(|item| item.name == word).chain(self.visible_items(Some(word))).collect()
            }
        };
        found.retain(|item| item.kind() == NameKind::Function);
        found
    }

    /// The functions that can stand at this token, after a `.`. With a `name`, only those so called.
    pub fn methods(&self, token: usize, name: Option<&str>) -> Vec<Declaration<'_>> {
        let span = self.tokens()[token].span;
        let members = self.program.index().members.iter().find(|(member, ..)| *member == span);
        let homes: Vec<FileId> = match members {
            Some((_, _, home)) => home.iter().copied().collect(),
            None => self.imported_modules().map(|(_, module)| module).collect(),
        };
        let mut found: Vec<_> = homes.into_iter().flat_map(|home| self.items_of(home, true, name)).collect();
        found.extend(self.visible_items(name));
        let receiver = self.receiver_type(span.start);
        let mut seen = std::collections::HashSet::new();
        found.retain(|item| {
            let first =
                item.function().filter(|function| function.launch.is_none()).and_then(|f| Some((f, f.params.first()?)));
            first.is_some_and(|(function, param)| receiver.is_none_or(|ty| self.may_take(function, param, ty)))
                && seen.insert(std::ptr::from_ref(item.item))
        });
        found
    }

    /// Whether a parameter may take a value of the type so written.
    fn may_take(&self, function: &Function, param: &Param, ty: &str) -> bool {
        let ty = ty.trim_start_matches("mut ");
        let is_memory = ty.ends_with(']')
            && ty
                .rfind('[')
                .is_some_and(|open| open > 0 && !ty[open..].contains(';') && !ty[open..ty.len() - 1].contains(']'));
        match &param.ty.kind {
            TypeKind::Memory(..) => is_memory || (&*function.name.text == "len" && ty.starts_with('[')),
            _ => !is_memory && self.may_be(&param.ty, &function.generics, ty, MAX_ALIASES),
        }
    }

    /// Whether a declared type may be the value's type so written. The arguments of generic types are not compared.
    fn may_be(&self, declared: &Type, generics: &[Generic], ty: &str, aliases_left: usize) -> bool {
        let ty = match ty {
            "{integer}" => "i64",
            "{float}" => "f32",
            _ => ty,
        };
        let head = ty.split('<').next().unwrap_or(ty);
        let admits = |bound: &str| match (bound, Scalar::from_name(ty)) {
            ("Group", _) => matches!(head, "Block" | "Warp"),
            ("Float", Some(scalar)) => scalar.is_float(),
            ("Signed", Some(scalar)) => scalar.is_signed(),
            ("Unsigned", Some(scalar)) => scalar.is_unsigned(),
            ("Int", Some(scalar)) => scalar.is_int(),
            ("Num", Some(scalar)) => scalar != Scalar::Bool,
            ("Scalar", Some(_)) => true,
            _ => bound == head,
        };
        match &declared.kind {
            TypeKind::Array(item, len) => {
                let parts = ty.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')?.rsplit_once("; "));
                let Some((own_item, own_len)) = parts else { return false };
                let lens = self.source(len.span).parse::<u64>().ok().zip(own_len.parse::<u64>().ok());
                // The item of a generic body's array may be any type, and a literal may become one.
                let is_open = own_item.starts_with(['_', '{']) || own_item.starts_with(char::is_uppercase);
                lens.is_none_or(|(len, own)| len == own)
                    && (is_open || self.may_be(item, generics, own_item, aliases_left))
            }
            TypeKind::Tuple(_) => ty.starts_with('('),
            TypeKind::Path(path) => {
                let last = |path: &Path| path.segments[path.segments.len() - 1].text.clone();
                let name = last(path);
                let generic = generics.iter().find(|generic| generic.name.text == name);
                match (generic.map(|generic| &generic.kind), self.alias(path)) {
                    (Some(GenericKind::Type(bound)), _) => {
                        bound.is_empty() || bound.iter().any(|one| admits(&last(one)))
                    }
                    (_, Some((generics, target))) => {
                        aliases_left > 0 && self.may_be(target, generics, ty, aliases_left - 1)
                    }
                    _ => *name == *head,
                }
            }
            _ => false,
        }
    }

    /// The generics and the target of the alias that a path names, in the file where it stands.
    fn alias(&self, path: &Path) -> Option<(&[Generic], &Type)> {
        let file = path.span.file;
        let items = match &path.segments[..] {
            [name] => {
                [self.items_of(file, false, Some(&name.text)), self.items_of(Modules::PRELUDE, true, Some(&name.text))]
                    .concat()
            }
            [module, name] => {
                let imports = &self.program.modules().modules[file.0 as usize].imports;
                let (_, Imported::Module(module)) = imports.iter().find(|(own, _)| own.text == module.text)? else {
                    return None;
                };
                self.items_of(*module, true, Some(&name.text))
            }
            _ => return None,
        };
        match &items.into_iter().find(|item| item.kind() == NameKind::Type)?.item.kind {
            ItemKind::Alias { generics, ty, .. } => Some((generics, ty)),
            _ => None,
        }
    }
}
