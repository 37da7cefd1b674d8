//! Checking each item where it is defined, whether or not it is used.

use kern_frontend::names::{NameKind, suggest};
use kern_frontend::{Code, Diagnostic, nearest};
use kern_grammar::ast;
use rustc_hash::FxHashMap;

use super::header::{GenericKind, Signature};
use super::instance::InstanceKey;
use crate::check::{Body, Checker, Def, Finding};
use crate::types::{Bound, GenericArg, Type, commas};
use crate::value::{Shared, Value};

/// Up to this many combinations of types are all tried; past it, one parameter varies at a time.
const COMBINATIONS: usize = 256;

/// The values that each generic takes, the likeliest first.
fn choices(signature: &Signature) -> Vec<Vec<GenericArg>> {
    let choices = |(generic, declared): (&GenericKind, &ast::Generic)| match generic {
        GenericKind::Const(_) => vec![GenericArg::Const(Value::Unknown)],
        GenericKind::Error => vec![GenericArg::Type(Type::ERROR)],
        GenericKind::Type(Bound::ANY, _) => vec![GenericArg::Type(Type::stand_in(&declared.name))],
        GenericKind::Type(bound, _) => {
            let likeliest = [Type::Float, Type::Int].map(|literal| bound.default_for(&literal));
            let mut members = bound.members();
            members.sort_by_key(|member| likeliest.iter().position(|likely| likely == member).unwrap_or(2));
            members.into_iter().map(GenericArg::Type).collect()
        }
    };
    signature.generics.iter().zip(signature.def.generics()).map(choices).collect()
}

fn combinations(choices: &[Vec<GenericArg>]) -> Vec<Vec<GenericArg>> {
    let mut all = vec![choices.iter().map(|choice| choice[0].clone()).collect::<Vec<_>>()];
    let is_few = choices
        .iter()
        .try_fold(1usize, |product, choice| product.checked_mul(choice.len()))
        .is_some_and(|count| count <= COMBINATIONS);
    for (at, choice) in choices.iter().enumerate() {
        for base in 0..if is_few { all.len() } else { 1 } {
            for member in &choice[1..] {
                let mut varied = all[base].clone();
                varied[at] = member.clone();
                all.push(varied);
            }
        }
    }
    all
}

impl Checker {
    /// Checks every item of the user's modules.
    pub fn check_all(&mut self) {
        for file in self.user_modules() {
            let (items, defs) = (self.modules.modules[file.0 as usize].syntax.items.clone(), self.declared_in(file));
            let mut body = self.body_in(file);
            for item in items {
                body.check_item_attributes(&item);
                if matches!(item.kind, ast::ItemKind::Error(_)) {
                    body.skip(item.span);
                }
            }
            body.reject_twins(&defs);
            body.publish();
            for def in &defs {
                let findings = self.define(def);
                self.publish(findings);
            }
        }
        self.check_backwards(false);
        self.lint_untaken();
        self.lint_usages();
        if self.options.index {
            self.complete_index();
        }
    }

    pub(crate) fn define(&mut self, def: &Shared<Def>) -> Vec<Finding> {
        let (mut body, span) = (self.body_of(def, &[]), def.span());
        if def.function().is_none() && NameKind::of(def) != NameKind::Type {
            let value = body.constant_item(def, span);
            body.note(span, Some(span), NameKind::of(def), Some(&value));
            return body.take_findings();
        }
        body.note(span, Some(span), NameKind::of(def), None);
        let Some(signature) = body.signature(def, span) else { return body.take_findings() };
        body.check_operator(def);
        body.check_test(def);
        let all = combinations(&choices(&signature));
        for generics in &all {
            let findings = match def.function() {
                None => {
                    body.apply_type(def, generics.clone(), span);
                    Vec::new()
                }
                Some(_) if def.is_kernel() => body.checker.define_kernel(&signature, generics, generics == &all[0]),
                Some(_) => {
                    let key =
                        InstanceKey { def: def.clone(), generics: generics.clone(), slots: signature.unknown_slots() };
                    body.instance(key, span).map_or(Vec::new(), |instance| instance.findings.clone())
                }
            };
            for mut finding in findings {
                if all.len() > 1 && finding.diagnostic.is_error() && generics != &all[0] {
                    let types = def.generics().iter().zip(generics).filter(|(_, argument)| !argument.is_unknown());
                    let types =
                        commas(types.map(|(generic, argument)| format!("`{} = {argument}`", generic.name.text)));
                    finding.diagnostic.help.push(format!(
                        "a generic item must work for every type that its bounds admit, and this is with {types}"
                    ));
                }
                body.report(finding);
            }
        }
        body.take_findings()
    }
}

impl Body<'_> {
    /// Reports overloads that have the same parameter types.
    fn reject_twins(&mut self, defs: &[Shared<Def>]) {
        let mut seen = FxHashMap::default();
        for def in defs.iter().filter(|def| def.function().is_some()) {
            let is_overloaded = self.checker.values_named(def.module, def.name()).nth(1).is_some();
            let Some(signature) = is_overloaded.then(|| self.signature(def, def.span())).flatten() else { continue };
            let types: Vec<_> = signature.params.iter().map(|param| (param.ty.clone(), param.any_rank)).collect();
            let bounds: Vec<_> = signature
                .generics
                .iter()
                .map(|generic| if let GenericKind::Type(bound, _) = generic { Some(*bound) } else { None })
                .collect();
            if types.iter().any(|(ty, _)| ty.parts().unknown) {
                continue;
            }
            if let Some(first) = seen.insert((def.name(), def.is_kernel(), types, bounds), def.span()) {
                let message = format!("`{}` is declared twice with the same parameter types", def.name());
                self.report(
                    Diagnostic::new(Code::Duplicate, def.span(), message)
                        .here("declared again here")
                        .label(first, "first declared here"),
                );
            }
        }
    }

    pub(crate) fn check_item_attributes(&mut self, item: &ast::Item) {
        let allowed: &[&str] = match &item.kind {
            ast::ItemKind::Error(_) => return,
            ast::ItemKind::Function(_) if item.is_host_function() => {
                &["allow", "backward", "name", "reproducible", "test"]
            }
            ast::ItemKind::Function(ast::Function {
                launch: Some(ast::Launch { form: ast::Form::Single, .. }),
                ..
            }) => &["allow", "test"],
            ast::ItemKind::Function(function) if function.is_tile_kernel() => {
                &["allow", "backward", "name", "reproducible", "unchecked", "warps", "stages"]
            }
            ast::ItemKind::Function(function) if function.launch.is_some() => {
                &["allow", "backward", "name", "reproducible", "unchecked"]
            }
            ast::ItemKind::Function(_) => &["allow", "backward", "operator"],
            ast::ItemKind::Binding { .. } => &["allow", "name"],
            _ => &["allow"],
        };
        self.check_attributes(&item.attributes, allowed);
    }

    pub(crate) fn check_attributes(&mut self, attributes: &[ast::Attribute], allowed: &[&str]) {
        const PLACES: &[(&str, &str)] = &[
            ("allow", "an item"),
            ("backward", "the declaration of a function, a kernel or a host function"),
            ("name", "a kernel or its binding"),
            ("operator", "a function"),
            ("reproducible", "a kernel's or a host function's declaration"),
            ("strided", "a kernel's memory array"),
            ("test", "a function or a host function"),
            ("unchecked", "a kernel's declaration"),
            ("unroll", "a loop"),
            ("stages", "a tile kernel's declaration"),
            ("warps", "a tile kernel's declaration"),
        ];
        let can_be_allowed =
            |what: &ast::Expr| what.bare_name().is_some_and(|it| matches!(&*it.text, "unused" | "elementwise"));
        for (at, attribute) in attributes.iter().enumerate() {
            let (name, arguments) = (&*attribute.name.text, attribute.arguments.as_slice());
            let error = |message: String| Diagnostic::new(Code::BadAttribute, attribute.span, message);
            let error = match PLACES.iter().find(|(known, _)| *known == name) {
                Some((_, place)) if !allowed.contains(&name) => error(format!("`#[{name}]` belongs on {place}")),
                None if !allowed.contains(&name) => suggest(
                    error(format!("no attribute is named `{name}`")),
                    &attribute.name,
                    nearest(name, PLACES.iter().map(|(known, _)| *known)),
                ),
                _ if attributes[..at].iter().any(|first| first.name.text == attribute.name.text) => {
                    error(format!("`#[{name}]` is given twice"))
                }
                _ => match (name, arguments) {
                    ("allow", [_, ..]) if arguments.iter().all(can_be_allowed) => continue,
                    ("allow", _) => {
                        error("the things to allow are `unused` and `elementwise`, as in `#[allow(unused)]`".to_owned())
                    }
                    ("backward", [ast::Expr { kind: ast::ExprKind::Path(_), .. }]) => continue,
                    ("backward", _) => error("`backward` takes one name, as in `#[backward(slope)]`".to_owned()),
                    ("name", [] | [_, _, ..]) => {
                        error("`name` takes one string, as in `#[name(\"scale_2\")]`".to_owned())
                    }
                    ("warps" | "stages", [] | [_, _, ..]) => {
                        error(format!("`{name}` takes one number, as in `#[{name}(4)]`"))
                    }
                    ("operator" | "reproducible" | "strided" | "test" | "unchecked", [_, ..]) => {
                        error(format!("`{name}` takes no arguments"))
                    }
                    _ => continue,
                },
            };
            self.report(error);
        }
    }
}
