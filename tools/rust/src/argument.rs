//! Rust's values as the language's.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use crate::expr::make;
use crate::{Builder, Complex, DType, Expr};

/// What an op can take: an [`Expr`], a number, a string, a [`DType`], an `Option`, or a tuple, array or slice of those.
/// A number is a literal, which takes the type of the tensor that it meets.
pub trait Argument<'a> {
    /// Itself as a value of the program.
    fn to_expr(&self, builder: Builder<'a>) -> Expr<'a>;
}

/// The argument `name=value`.
#[derive(Clone, Copy, Debug)]
pub struct Keyword<'name, T>(pub &'name str, pub T);

/// The subscript `...`.
#[derive(Clone, Copy, Debug)]
pub struct Ellipsis;

/// The subscript `None`, which adds an axis. As an op's argument, it is `None` too.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

/// A range with a step, as in Python: `Step(.., -1)` is `::-1`, and `Step(5..1, -2)` is `5:1:-2`.
#[derive(Clone, Copy, Debug)]
pub struct Step<R>(pub R, pub i64);

/// Each row gives the type's parameters, the type, and how `this` of that type becomes a value of builder `b`.
macro_rules! arguments {
    (|$this:ident, $b:ident| $([$($generics:tt)*] $($type:ty)|+ => $value:expr;)*) => {
        $(arguments!(@row $this $b [$($generics)*] [$($type),+] $value);)*
    };
    (@row $this:ident $b:ident $generics:tt [$($type:ty),+] $value:expr) => {
        $(arguments!(@one $this $b $generics $type, $value);)+
    };
    (@one $this:ident $b:ident [$($generics:tt)*] $type:ty, $value:expr) => {
        impl<'a, $($generics)*> Argument<'a> for $type {
            #[allow(unused_variables, clippy::unnecessary_cast)] // Rows serve several types.
            fn to_expr(&self, $b: Builder<'a>) -> Expr<'a> {
                let $this = self;
                $value
            }
        }
    };
}

fn tuple<'a>(builder: Builder<'a>, items: &[impl Argument<'a>]) -> Expr<'a> {
    let values = builder.raw_values(items);
    make!(builder, tuple(values.as_ptr(), values.len()))
}

fn slice<'a>(builder: Builder<'a>, start: impl Argument<'a>, stop: impl Argument<'a>, step: i64) -> Expr<'a> {
    let parts = builder.raw_values(&[&start as &dyn Argument<'a>, &stop, &step]);
    make!(builder, slice(parts[0], parts[1], parts[2]))
}

arguments! {
    |this, b|
    [] Expr<'a> => *this;
    [] bool => make!(b, bool(*this as i32));
    [] i8 | i16 | i32 | i64 | isize => make!(b, int(*this as i64));
    [] u8 | u16 | u32 | u64 | usize => make!(b, uint(*this as u64));
    [] f32 | f64 => make!(b, float(*this as f64));
    [] Complex<f32> | Complex<f64> => make!(b, complex(this.re as f64, this.im as f64));
    [] str | String => b.with_text(this, |text| make!(b, string(text)));
    [] DType => make!(b, dtype(this.to_dlpack()));
    [] NewAxis => make!(b, none());
    [] Ellipsis => make!(b, ellipsis());
    [T: Argument<'a> + ?Sized] &T => (**this).to_expr(b);
    [T: Argument<'a>] Option<T> => this.as_ref().map_or_else(|| b.value(NewAxis), |given| b.value(given));
    [T: Argument<'a>] Keyword<'_, T> => {
        let value = b.value(&this.1).raw();
        b.with_text(this.0, |name| make!(b, keyword(name, value)))
    };

    [T: Argument<'a>] [T] | Vec<T> => tuple(b, this);
    [T: Argument<'a>, const N: usize] [T; N] => tuple(b, this);
    [A: Argument<'a>, B: Argument<'a>] (A, B) => tuple(b, &[b.value(&this.0), b.value(&this.1)]);
    [A: Argument<'a>, B: Argument<'a>, C: Argument<'a>] (A, B, C) =>
        tuple(b, &[b.value(&this.0), b.value(&this.1), b.value(&this.2)]);

    [] RangeFull => b.value(Step(.., 1));
    [T: Argument<'a>] Range<T> => b.value(Step(&this.start..&this.end, 1));
    [T: Argument<'a>] RangeFrom<T> => b.value(Step(&this.start.., 1));
    [T: Argument<'a>] RangeTo<T> => b.value(Step(..&this.end, 1));
    [] Step<RangeFull> => slice(b, NewAxis, NewAxis, this.1);
    [T: Argument<'a>] Step<Range<T>> => slice(b, &this.0.start, &this.0.end, this.1);
    [T: Argument<'a>] Step<RangeFrom<T>> => slice(b, &this.0.start, NewAxis, this.1);
    [T: Argument<'a>] Step<RangeTo<T>> => slice(b, NewAxis, &this.0.end, this.1);
}
