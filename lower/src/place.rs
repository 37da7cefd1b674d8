//! Where values are kept, and reading and writing them there.

use std::rc::Rc;

use kern_grammar::Span;
use kern_ir::tile::{Tile, TileOp};
use kern_ir::{self as ir, Stmt, Var};
use kern_typeck::tree::{Expr, ExprKind, LocalId, Pattern};
use kern_typeck::types::{Len, Type};
use kern_typeck::value::Value;

use super::host::Variable;
use super::memory::Region;
use super::view::View;
use super::{Frame, Halt, Lowered, Lowering, Val};

#[derive(Clone)]
pub enum Place {
    /// It never changes.
    Value(Val),
    /// One variable for each scalar.
    Vars(Rc<[Var]>),
    Region(Region),
    Tile(Tile),
    /// The fields of a value that holds a tile.
    Fields(Rc<[Place]>),
    /// In a host function, one that holds arrays.
    Variable(Rc<Variable>),
}

/// The types of the items or fields of a value.
fn parts(ty: &Type) -> Lowered<Vec<&Type>> {
    match ty {
        Type::Array(item, Len::Known(len)) => Ok(vec![item; *len as usize]),
        _ if ty.parts().unknown => Err(Halt::Dependent),
        _ => Ok(ty.fields()),
    }
}

/// How many scalars a value of this type has.
pub fn scalar_count(ty: &Type) -> usize {
    ty.numbers() as usize
}

/// A value of this type, from its scalars in order.
pub fn assemble(ty: &Type, next: &mut impl FnMut() -> Option<ir::Value>) -> Lowered {
    match ty {
        Type::Scalar(_) | Type::Float8(_) => next().map(Val::Scalar).ok_or(Halt::bug()),
        _ => parts(ty)?.into_iter().map(|part| assemble(part, next)).collect::<Lowered<_>>().map(Val::Items),
    }
}

impl Lowering<'_> {
    pub(super) fn bind_pattern(
        &mut self,
        pattern: &Pattern,
        value: Val,
        ty: &Type,
        span: Span,
        frame: &mut Frame,
    ) -> Lowered<()> {
        match pattern {
            Pattern::Local { local, mutable } => self.bind(*local, value, ty, *mutable, span, frame),
            Pattern::Ignore => Ok(()),
            Pattern::Tuple(patterns) => (patterns.iter().zip(parts(ty)?).enumerate())
                .try_for_each(|(at, (pattern, ty))| self.bind_pattern(pattern, value.item(at)?, ty, span, frame)),
        }
    }

    pub(super) fn bind(
        &mut self,
        local: LocalId,
        value: Val,
        ty: &Type,
        mutable: bool,
        span: Span,
        frame: &mut Frame,
    ) -> Lowered<()> {
        let is_indexed = frame.typed_fn.indexed.contains(&local);
        let is_fixed =
            !mutable && (!is_indexed || matches!(value, Val::Static(_))) || ty.parts().compile_time || ty.is_view();
        let place = if mutable && ty.is_view() {
            let place = self.variable(ty, span, frame)?;
            self.write(&place, &value, ty, span, frame).map(|()| place)?
        } else if is_fixed {
            Place::Value(value)
        } else {
            self.within_thread(ty, span, frame)?;
            let place = self.new_place(ty, is_indexed)?;
            self.write(&place, &value, ty, span, frame)?;
            place
        };
        frame.locals.insert(local, place);
        Ok(())
    }

    /// Room for a value that changes. It `is_indexed` if some run-time index reaches into it.
    pub(super) fn new_place(&mut self, ty: &Type, is_indexed: bool) -> Lowered<Place> {
        Ok(match ty {
            Type::Tile(..) => Place::Tile(self.new_tile(ty)?),
            _ if ty.parts().tile => {
                Place::Fields(ty.fields().into_iter().map(|ty| self.new_place(ty, is_indexed)).collect::<Lowered<_>>()?)
            }
            _ if is_indexed => Place::Region(self.local_region(ty)),
            _ => Place::Vars(self.new_vars(ty)),
        })
    }

    /// The place that an expression names; any other expression is evaluated into one.
    pub(super) fn place(&mut self, expr: &Expr, frame: &mut Frame) -> Lowered<Place> {
        match &expr.kind {
            ExprKind::Local(local) => frame.locals.get(local).cloned().ok_or(Halt::bug()),
            ExprKind::Field(base, at) => {
                let before = &base.ty.fields()[..*at];
                Ok(match self.place(base, frame)? {
                    Place::Value(value) => Place::Value(value.item(*at)?),
                    Place::Vars(vars) => Place::Vars(
                        vars[before.iter().copied().map(scalar_count).sum()..][..scalar_count(&expr.ty)].into(),
                    ),
                    Place::Region(region) => Place::Region(region.field(before, &expr.ty)),
                    Place::Fields(fields) => fields[*at].clone(),
                    Place::Tile(_) => return Err(Halt::bug()),
                    Place::Variable(variable) => variable.field(*at)?,
                })
            }
            ExprKind::Index(pair) => {
                let base = match self.place(&pair[0], frame)? {
                    base @ Place::Variable(_) => Place::Value(self.read(&base, &pair[0].ty, expr.span, frame)?),
                    base => base,
                };
                let index = self.expr(&pair[1], frame)?;
                if let Place::Value(Val::View(view)) = &base {
                    let (indices, loc) = (self.scalars(&index), self.loc(expr.span, frame));
                    let fix = |view: View, index| self.fix(&view, 0, index, &pair[0], loc);
                    return Ok(indices.into_iter().fold(View::clone(view), fix).into_place());
                }
                let index = self.scalar(&index)?;
                self.index(base, index, pair, expr.span, frame)
            }
            _ => self.expr(expr, frame).map(Place::Value),
        }
    }

    fn index(
        &mut self,
        base: Place,
        index: ir::Value,
        [array, _]: &[Expr; 2],
        span: Span,
        frame: &mut Frame,
    ) -> Lowered<Place> {
        let Type::Array(item, Len::Known(len)) = &array.ty else { return Err(Halt::Dependent) };
        let len = *len;
        let known = self
            .b
            .as_constant(index)
            .map(|at| at.as_int())
            .filter(|at| (0..len.into()).contains(at))
            .map(|at| at as usize);
        let region = match (base, known) {
            (Place::Value(value), Some(at)) => return value.item(at).map(Place::Value),
            (Place::Vars(vars), Some(at)) => {
                return Ok(Place::Vars(vars[at * scalar_count(item)..][..scalar_count(item)].into()));
            }
            (Place::Region(region), _) => region,
            (Place::Variable(_), _) => return Err(Halt::bug()),
            _ if item.parts().compile_time => return Err(self.only_at_compile_time(item, span, frame)),
            (Place::Value(Val::Static(table)), None) => self.table(table, array),
            // Only a constant index that is out of bounds gets here with variables, and it faults.
            (base, _) => {
                self.within_thread(&array.ty, span, frame)?;
                let (value, region) = (self.read(&base, &array.ty, span, frame)?, self.local_region(&array.ty));
                self.store(&region, &value, &array.ty, span, frame);
                region
            }
        };
        Ok(Place::Region(self.index_region(&region, index, len, array, span, frame)))
    }

    pub(super) fn read(&mut self, place: &Place, ty: &Type, span: Span, frame: &Frame) -> Lowered {
        match place {
            Place::Value(value) => Ok(value.clone()),
            Place::Variable(variable) => self.read_variable(variable, ty, span, frame),
            Place::Vars(vars) => {
                let mut vars = vars.iter();
                assemble(ty, &mut || Some(self.b.get(*vars.next()?)))
            }
            Place::Region(region) => {
                self.within_thread(ty, span, frame)?;
                self.load(region, ty, span, frame)
            }
            Place::Tile(variable) => {
                let to = self.new_tile(ty)?;
                self.tile_op(TileOp::Get { to, variable: *variable }, span, frame)
            }
            Place::Fields(fields) => {
                let fields = fields.iter().zip(ty.fields()).map(|(field, ty)| self.read(field, ty, span, frame));
                fields.collect::<Lowered<_>>().map(Val::Items)
            }
        }
    }

    pub(super) fn write(&mut self, place: &Place, value: &Val, ty: &Type, span: Span, frame: &Frame) -> Lowered<()> {
        self.within_thread(ty, span, frame)?;
        match place {
            Place::Value(_) => return Err(self.only_at_compile_time(ty, span, frame)),
            Place::Vars(vars) => self
                .scalars(value)
                .into_iter()
                .zip(vars.iter())
                .for_each(|(scalar, var)| self.b.push(Stmt::Set(*var, scalar))),
            Place::Region(region) => self.store(region, value, ty, span, frame),
            Place::Tile(variable) => {
                self.tile_op(TileOp::Set { variable: *variable, from: value.tile().ok_or(Halt::bug())? }, span, frame)?;
            }
            Place::Fields(fields) => {
                for (at, (field, ty)) in fields.iter().zip(ty.fields()).enumerate() {
                    self.write(field, &value.item(at)?, ty, span, frame)?;
                }
            }
            Place::Variable(variable) => self.write_variable(variable, value, ty, span, frame)?,
        }
        Ok(())
    }

    /// A constant array in read-only memory. Its type decides its columns, so equal numbers alone share nothing.
    fn table(&mut self, table: Value, array: &Expr) -> Region {
        let key = (table, array.ty.clone());
        let columns = match self.tables.get(&key) {
            Some(columns) => columns.clone(),
            None => {
                let (layout, name) = (super::memory::Layout::of(&array.ty), self.name_of(array));
                let columns = layout.scalars.iter().zip(layout.split(key.0.scalars()));
                let columns: Rc<[_]> = columns
                    .map(|(scalar, items)| self.buffer(&name, *scalar, ir::Storage::Table(items.into())))
                    .collect();
                self.tables.insert(key, columns.clone());
                columns
            }
        };
        self.whole(columns)
    }
}
