//! Operations on tiles, and the scalar functions that they apply.

use kern_frontend::{Code, Diagnostic};
use kern_grammar::Span;
use kern_ir::tile::{Function, Tile, TileOp, Window, Writer};
use kern_ir::{self as ir, AtomicOp, BinaryOp, Constant, FaultKind, Float8, Loc, Op, Scalar, Stmt, Storage};
use kern_typeck::operation::Addend;
use kern_typeck::tree::{Expr, TileBuiltin};
use kern_typeck::types::Type;

use super::view::View;
use super::{Frame, Halt, Lowered, Lowering, Val};

impl Val {
    pub(super) fn tile(&self) -> Option<Tile> {
        if let Val::Tile(tile) = self { Some(*tile) } else { None }
    }
}

/// The shape that tiles have together, once their axes of 1 are repeated.
fn common_shape(tiles: &[Tile]) -> [u32; 2] {
    [0, 1].map(|axis| tiles.iter().map(|tile| tile.shape[axis]).max().unwrap_or(1))
}

impl Lowering<'_> {
    pub(super) fn new_tile(&mut self, ty: &Type) -> Lowered<Tile> {
        let Type::Tile(item, shape) = ty else { return Err(Halt::bug()) };
        let [rows, columns] = shape.map(|len| len.known().map(|len| len as u32));
        let (scalar, shape) = item.storage().zip(rows.zip(columns)).ok_or(Halt::Dependent)?;
        Ok(self.b.new_tile(scalar, shape.into()))
    }

    /// Gives the tile that it writes, if any.
    pub(super) fn tile_op(&mut self, op: TileOp, span: Span, frame: &Frame) -> Lowered {
        if self.in_item_function {
            let error =
                Diagnostic::new(Code::ItemClosure, self.user_span(span, frame), "a closure on items cannot use a tile");
            return Err(error
                .help("compute this before the closure; `tile::map(a, b, ..)` takes the items of two tiles")
                .into());
        }
        let (result, loc) = (op.result(), self.loc(span, frame));
        Writer { b: &mut self.b, places: &mut self.places, loc }.write(op);
        Ok(result.map_or_else(Val::unit, Val::Tile))
    }

    fn item_function(
        &mut self,
        params: impl IntoIterator<Item = Scalar>,
        body: impl FnOnce(&mut Self, &[ir::Value]) -> Lowered<Option<ir::Value>>,
    ) -> Lowered<Function> {
        let params: Vec<_> = params.into_iter().map(|ty| self.b.kernel.new_value(ty)).collect();
        let was_inside = std::mem::replace(&mut self.in_item_function, true);
        self.b.open();
        let result = body(self, &params);
        self.in_item_function = was_inside;
        Ok(Function { params, body: self.b.close(), result: result? })
    }

    /// The parameters of a function that is mapped over these: the row, the column, and an item of each.
    fn item_params(&self, tiles: &[Tile]) -> Vec<Scalar> {
        [Scalar::I64; 2].into_iter().chain(tiles.iter().map(|tile| self.b.kernel.buffer(tile.buffer).scalar)).collect()
    }

    /// Calls `leaf` on an item of each operand that is a tile, beside those that are scalars.
    pub(super) fn map_tiles(
        &mut self,
        operands: &[Val],
        leaf: &mut impl FnMut(&mut Self, &[Val]) -> Lowered,
        span: Span,
        frame: &Frame,
    ) -> Lowered {
        let from: Vec<_> = operands.iter().filter_map(Val::tile).collect();
        let function = self.item_function(self.item_params(&from), |this, params| {
            let mut items = params[2..].iter().copied().map(Val::Scalar);
            let item = |operand: &Val| operand.tile().and_then(|_| items.next()).unwrap_or_else(|| operand.clone());
            let result = leaf(this, &operands.iter().map(item).collect::<Vec<_>>())?;
            this.scalar(&result).map(Some)
        })?;
        let to = self.b.new_tile(self.b.type_of(function.result.ok_or(Halt::bug())?), common_shape(&from));
        self.tile_op(TileOp::Map { to, from, function }, span, frame)
    }

    pub(super) fn tile_product(
        &mut self,
        addend: Addend,
        formats: [Option<Float8>; 2],
        operands: &[Val],
        span: Span,
        frame: &Frame,
    ) -> Lowered {
        let (start, a, b) = match (addend, operands.iter().filter_map(Val::tile).collect::<Vec<_>>().as_slice()) {
            (Addend::None, &[a, b]) => (None, a, b),
            (Addend::First, &[start, a, b]) | (Addend::Last, &[a, b, start]) => (Some(start), a, b),
            _ => return Err(Halt::bug()),
        };
        let sum = match self.b.kernel.buffer(a.buffer).scalar {
            Scalar::I8 => Scalar::I32,
            Scalar::F64 => Scalar::F64,
            _ => Scalar::F32,
        };
        let to = self.b.new_tile(sum, [a.shape[0], b.shape[1]]);
        self.tile_op(TileOp::Product { to, a, b, start, formats }, span, frame)
    }

    pub(super) fn on_tiles(
        &mut self,
        builtin: TileBuiltin,
        arguments: &[Expr],
        whole: &Expr,
        frame: &mut Frame,
    ) -> Lowered {
        let values = self.all(arguments, frame)?;
        let tiles: Vec<_> = values.iter().filter_map(Val::tile).collect();
        let (from, loc) = (tiles.first().copied().ok_or(Halt::bug()), self.loc(whole.span, frame));
        let op = match builtin {
            TileBuiltin::Map => {
                let to = self.new_tile(&whole.ty)?;
                let function = self.closure_on_items(&values[0], self.item_params(&tiles), Some(to), whole, frame)?;
                TileOp::Map { to, from: tiles, function }
            }
            TileBuiltin::ForEach => {
                let function = self.closure_on_items(&values[0], self.item_params(&tiles), None, whole, frame)?;
                TileOp::ForEach { shape: common_shape(&tiles), from: tiles, function }
            }
            TileBuiltin::Reduce { axis } => {
                let to = self.new_tile(&whole.ty)?;
                let params = vec![self.b.kernel.buffer(to.buffer).scalar; 2];
                let function = self.closure_on_items(&values[0], params, Some(to), whole, frame)?;
                TileOp::Reduce { to, from: from?, axis, function }
            }
            TileBuiltin::Load | TileBuiltin::Store { .. } => {
                let Val::View(view) = &values[0] else { return Err(Halt::bug()) };
                let scalars = values[1..].iter().filter(|value| value.tile().is_none());
                let scalars = scalars.map(|value| self.scalar(value)).collect::<Lowered<Vec<_>>>()?;
                let (origin, fill) = (&scalars[..view.dims.len()], scalars.get(view.dims.len()).copied());
                let tile = from.or_else(|_| self.new_tile(&whole.ty))?;
                let window = self.window(view, origin, tile, fill.is_none(), &arguments[0], loc)?;
                match builtin {
                    TileBuiltin::Store { adds } => TileOp::Store { from: tile, window, adds },
                    _ => TileOp::Load { to: tile, window, fill },
                }
            }
            TileBuiltin::Transpose => TileOp::Transpose { to: self.new_tile(&whole.ty)?, from: from? },
            TileBuiltin::Part => {
                let mut place = |at: usize| {
                    let value = self.scalar(&values[at])?;
                    self.b.as_constant(value).map(|place| place.bits as u32).ok_or(Halt::bug())
                };
                TileOp::Part { origin: [place(1)?, place(2)?], to: self.new_tile(&whole.ty)?, from: from? }
            }
            TileBuiltin::Item => {
                let result = self.b.kernel.new_value(whole.ty.storage().ok_or(Halt::Dependent)?);
                return self
                    .tile_op(TileOp::Item { result, from: from? }, whole.span, frame)
                    .map(|_| Val::Scalar(result));
            }
        };
        self.tile_op(op, whole.span, frame)
    }

    /// A closure as the function that gives each item of `to`; with no `to`, as one that runs for its effects.
    fn closure_on_items(
        &mut self,
        closure: &Val,
        params: Vec<Scalar>,
        to: Option<Tile>,
        call: &Expr,
        frame: &mut Frame,
    ) -> Lowered<Function> {
        let zero = to.map(|to| Constant::zero(self.b.kernel.buffer(to.buffer).scalar));
        let function =
            self.item_function(params, |this, params| match this.invoke_on(closure.clone(), params, call, frame) {
                Ok(result) => zero.map(|_| this.scalar(&result)).transpose(),
                Err(Halt::Diverged) => Ok(zero.map(|zero| this.b.constant(zero))),
                Err(halt) => Err(halt),
            })?;
        let mut write = None;
        ir::walk(&function.body, &mut |stmt| {
            let writes = !matches!(stmt, Stmt::Load { .. } | Stmt::Let(_, Op::Atomic { op: AtomicOp::Load, .. }));
            let is_in_memory =
                |access: &&ir::Access| matches!(self.b.kernel.buffer(access.buffer).storage, Storage::Param(_));
            write = write.or(stmt.access().filter(is_in_memory).filter(|_| writes).map(|access| access.loc));
        });
        let Some(write) = write.filter(|_| to.is_some()) else { return Ok(function) };
        let error = Diagnostic::new(
            Code::ItemClosure,
            self.user_place(write),
            "this closure gives items, so it cannot write memory",
        );
        Err(error.help("only the closure of `for_each` may").into())
    }

    /// Where a tile lies in a view. One axis holds a row if the tile is one, and else a column.
    fn window(
        &mut self,
        view: &View,
        origin: &[ir::Value],
        tile: Tile,
        is_checked: bool,
        array: &Expr,
        loc: Loc,
    ) -> Lowered<Window> {
        let element = &array.ty.memory().ok_or(Halt::bug())?.element;
        let (first, zero, one) =
            (self.accesses(&view.region, element, loc)[0], self.b.constant(0i64), self.b.constant(1i64));
        let mut window = Window {
            array: first.buffer,
            start: first.index,
            strides: [zero, one],
            dims: [one; 2],
            origin: [zero; 2],
            allowed: first.allowed,
        };
        for (own, (&at, &len)) in origin.iter().zip(&view.dims).enumerate() {
            let (axis, word) = match origin.len() {
                1 => (usize::from(tile.shape[0] == 1), "index"),
                _ => (own, ["row", "column"][own]),
            };
            let wide = self.b.cast(at, Scalar::I64);
            (window.origin[axis], window.dims[axis], window.strides[axis]) = (wide, len, self.stride(view, own));
            if is_checked && view.region.checked {
                let ordered = [(zero, wide), (wide, len)].map(|(a, b)| self.b.binary(BinaryOp::Le, a, b));
                let (inside, name) = (self.all_of(ordered), self.described(&view.region, array));
                let text = format!("a tile from {word} {{}} is out of bounds for {name} of length {{}}");
                let passed = self.check(inside, FaultKind::Bounds, &text, &[at, len], loc);
                window.allowed = self.b.binary(BinaryOp::And, window.allowed, passed);
            }
        }
        Ok(window)
    }
}
