//! The language's operators on expressions: as Rust's own where it has them, and otherwise as methods.

use std::ops;

use crate::{Argument, Expr};

macro_rules! infix_operators {
    ($($symbol:literal $trait:ident $method:ident $assign_trait:ident $assign_method:ident,)*) => {$(
        impl<'a, Right: Argument<'a>> ops::$trait<Right> for Expr<'a> {
            type Output = Self;

            fn $method(self, right: Right) -> Self {
                self.builder().op($symbol, &[&self, &right])
            }
        }

        impl<'a, Right: Argument<'a>> ops::$assign_trait<Right> for Expr<'a> {
            fn $assign_method(&mut self, right: Right) {
                *self = ops::$trait::$method(*self, right);
            }
        }

        // One type of each kind, so that that of a bare number on the left can be inferred.
        infix_operators!(@left i64 $symbol $trait $method);
        infix_operators!(@left f64 $symbol $trait $method);
    )*};
    (@left $number:ident $symbol:literal $trait:ident $method:ident) => {
        impl<'a> ops::$trait<Expr<'a>> for $number {
            type Output = Expr<'a>;

            fn $method(self, right: Expr<'a>) -> Expr<'a> {
                right.builder().op($symbol, &[&self, &right])
            }
        }
    };
}

infix_operators! {
    "+" Add add AddAssign add_assign,
    "-" Sub sub SubAssign sub_assign,
    "*" Mul mul MulAssign mul_assign,
    "/" Div div DivAssign div_assign,
    "%" Rem rem RemAssign rem_assign,
    "&" BitAnd bitand BitAndAssign bitand_assign,
    "|" BitOr bitor BitOrAssign bitor_assign,
    "^" BitXor bitxor BitXorAssign bitxor_assign,
    "<<" Shl shl ShlAssign shl_assign,
    ">>" Shr shr ShrAssign shr_assign,
}

impl ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.builder().op("-", &[&self])
    }
}

impl ops::Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.builder().op("~", &[&self])
    }
}

macro_rules! operator_methods {
    ($($symbol:literal $method:ident($($right:ident)?),)*) => {
        impl<'a> Expr<'a> {$(
            #[doc = concat!("The language's `", $symbol, "`.")]
            pub fn $method(self $(, $right: impl Argument<'a>)?) -> Self {
                self.builder().op($symbol, &[&self $(, &$right)?])
            }
        )*}
    };
}

operator_methods! {
    "@" matmul(right),
    "**" pow(exponent),
    "//" floor_div(divisor),
    "==" eq(right),
    "!=" ne(right),
    "<" lt(right),
    "<=" le(right),
    ">" gt(right),
    ">=" ge(right),
    ".T" t(),
    ".mT" mt(),
    ".mH" mh(),
}
