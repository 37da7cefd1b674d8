//! [`arith::binary`] on bare bits, as one function for each operator and type so that neither is looked at per step.

use kern_ir::{BinaryOp, Constant, Scalar, arith};

pub fn binary(op: BinaryOp, ty: Scalar) -> fn(u64, u64) -> u64 {
    macro_rules! by_type {
        ($op:ident: $($ty:ident)*) => {
            match ty {
                $(Scalar::$ty => |a, b| {
                    let [a, b] = [a, b].map(|bits| Constant { ty: Scalar::$ty, bits });
                    arith::binary(BinaryOp::$op, a, b).bits
                },)*
            }
        };
    }
    macro_rules! by_operator {
        ($($op:ident)*) => {
            match op {
                $(BinaryOp::$op => by_type!($op: Bool I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64),)*
            }
        };
    }
    by_operator!(Add Sub Mul MulHi Div Rem And Or Xor Shl Shr Min Max Eq Ne Lt Le Below)
}
