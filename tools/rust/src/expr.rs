//! What a body builds with.

use std::marker::PhantomData;
use std::os::raw::c_char;
use std::{fmt, ptr};

use crate::body::resume_panic;
use crate::sys::{self, Api};
use crate::{Argument, DType, Error, Function, Result};

/// Makes the values of one run of a body. Neither it nor they can leave that run, or its thread.
///
/// ```compile_fail,E0521
/// thread_local!(static KEPT: std::cell::Cell<Option<tensorc::Expr<'static>>> = Default::default());
/// tensorc::Function::build(["x"], |_, [x]| {
///     KEPT.with(|kept| kept.set(Some(x)));
///     Ok(x)
/// });
/// ```
#[derive(Clone, Copy)]
pub struct Builder<'a> {
    pub(crate) api: &'static Api,
    pub(crate) raw: sys::Builder,
    run: PhantomData<&'a mut &'a ()>,
}

/// A tensor in a program that is being built, or anything else that an op takes or gives, such as a tuple.
///
/// Operators broadcast and promote as in NumPy. What cannot be made is a fault, and so is all that is made from it. A
/// fault becomes an [`Error`] when its type or shape is read, or when the body returns it.
#[derive(Clone, Copy)]
#[must_use]
pub struct Expr<'a> {
    builder: Builder<'a>,
    raw: sys::Value,
}

/// Calls a function of the C API that makes a value.
macro_rules! make {
    ($builder:expr, $function:ident($($argument:expr),*)) => {{
        let builder: $crate::Builder<'_> = $builder;
        // SAFETY: The lifetimes of the builder and of its values show that they are alive, and on their own thread.
        // Callers pass C strings, and arrays with their lengths.
        builder.wrap(unsafe { (builder.api.$function)(builder.raw, $($argument),*) })
    }};
}
pub(crate) use make;

/// Calls an op with the language's positional and keyword arguments. The first argument is the [`Builder`].
///
/// ```
/// use tensorc::{op, DType, Function, View};
///
/// let f = Function::build(["A"], |b, [a]| Ok(op!(b, sum(op!(b, astype(a, DType::F64)), axis = 0, keepdims = true))))?;
/// let sums = f.call_one(&[&View::new(&[1, 2, 3, 4], &[2, 2])?])?;
/// assert_eq!((sums.shape(), sums.as_slice::<f64>()?), (&[1, 2][..], &[4.0, 6.0][..]));
/// # Ok::<(), tensorc::Error>(())
/// ```
#[macro_export]
macro_rules! op {
    ($builder:expr, $name:ident($($arguments:tt)*)) => {
        $crate::op!(@read $builder, $name, [] $($arguments)*)
    };
    (@read $builder:expr, $name:ident, [$($done:expr,)*]) => {
        $crate::Builder::op($builder, stringify!($name), &[$(&$done),*])
    };
    (@read $builder:expr, $name:ident, [$($done:expr,)*] $keyword:ident = $value:expr $(, $($rest:tt)*)?) => {
        $crate::op!(@read $builder, $name, [$($done,)* $crate::Keyword(stringify!($keyword), &$value),] $($($rest)*)?)
    };
    (@read $builder:expr, $name:ident, [$($done:expr,)*] $value:expr $(, $($rest:tt)*)?) => {
        $crate::op!(@read $builder, $name, [$($done,)* $value,] $($($rest)*)?)
    };
}

impl<'a> Builder<'a> {
    /// # Safety
    /// `raw` is the builder of the body that this thread is running, which lasts for `'a`.
    pub(crate) unsafe fn new(api: &'static Api, raw: sys::Builder) -> Self {
        Self { api, raw, run: PhantomData }
    }

    /// `raw` must be one of this builder's values.
    pub(crate) fn wrap(self, raw: sys::Value) -> Expr<'a> {
        Expr { builder: self, raw }
    }

    /// Calls any op of the language, such as `"tril"`, or an operator, such as `"//"`. [`op!`] is shorter.
    pub fn op(self, name: &str, arguments: &[&dyn Argument<'a>]) -> Expr<'a> {
        let values = self.raw_values(arguments);
        self.with_text(name, |name| make!(self, op(name, values.as_ptr(), values.len())))
    }

    /// A literal, or a tuple. A body gives several results as `builder.value((x, y))`.
    pub fn value(self, argument: impl Argument<'a>) -> Expr<'a> {
        argument.to_expr(self)
    }

    /// Makes another function part of this one. If it has several results, they are a tuple.
    pub fn apply(self, function: &Function, inputs: &[&dyn Argument<'a>]) -> Expr<'a> {
        let values = self.raw_values(inputs);
        let results = make!(self, apply(function.as_ptr(), values.as_ptr(), values.len()));
        resume_panic();
        results
    }

    pub(crate) fn raw_values(self, arguments: &[impl Argument<'a>]) -> Vec<sys::Value> {
        arguments.iter().map(|argument| argument.to_expr(self).raw).collect()
    }

    pub(crate) fn with_text(self, text: &str, make: impl FnOnce(*const c_char) -> Expr<'a>) -> Expr<'a> {
        sys::c_string(text).map_or_else(|error| self.fault(error), |text| make(text.as_ptr()))
    }

    pub(crate) fn fault(self, error: Error) -> Expr<'a> {
        let (status, message) = (error.kind() as sys::Status, error.to_string().replace('\0', "\\0"));
        error.remember();
        self.with_text(&message, |message| make!(self, fault(status, message)))
    }
}

impl<'a> Expr<'a> {
    pub(crate) fn raw(self) -> sys::Value {
        self.raw
    }

    /// The one that made it.
    pub fn builder(self) -> Builder<'a> {
        self.builder
    }

    fn read<T>(self, getter: unsafe extern "C" fn(sys::Value, *mut T) -> sys::Status, mut answer: T) -> Result<T> {
        // SAFETY: The value is alive, and each getter writes one `T`.
        self.builder.api.check(unsafe { getter(self.raw, &mut answer) })?;
        Ok(answer)
    }

    /// Itself, unless it is a fault.
    pub fn checked(self) -> Result<Self> {
        let api = self.builder.api;
        // SAFETY: The value is alive.
        api.check(unsafe { (api.value_status)(self.raw) }).map(|()| self)
    }

    /// The type of its elements.
    pub fn dtype(self) -> Result<DType> {
        DType::from_dlpack(self.read(self.builder.api.value_dtype, Default::default())?)
    }

    /// The number of its axes.
    pub fn rank(self) -> Result<usize> {
        Ok(self.read(self.builder.api.value_rank, 0)? as usize)
    }

    /// The extent of each axis. The plan then serves only these very extents, which [`extent`](Self::extent) avoids.
    pub fn shape(self) -> Result<&'a [usize]> {
        let first = self.read(self.builder.api.value_shape, ptr::null())?;
        // SAFETY: There is an extent for each axis, and they last as long as the value.
        Ok(unsafe { sys::array(first, self.rank()?) })
    }

    /// The extent of an axis, as an integer for ops. A negative axis counts from the end.
    pub fn extent(self, axis: i32) -> Self {
        make!(self.builder, extent(self.raw, axis))
    }

    /// One item of a tuple, such as the results of `qr`. A negative position counts from the end.
    pub fn item(self, position: isize) -> Self {
        make!(self.builder, item(self.raw, position))
    }

    /// NumPy's subscripts: `x.at(&[&Ellipsis, &(1..), &0])` is `x[..., 1:, 0]`. Each is an integer, a tensor of
    /// integers, a range, a [`Step`](crate::Step), [`NewAxis`](crate::NewAxis) or [`Ellipsis`](crate::Ellipsis).
    pub fn at(self, subscripts: &[&dyn Argument<'a>]) -> Self {
        let values = self.builder.raw_values(subscripts);
        make!(self.builder, subscript(self.raw, values.as_ptr(), values.len()))
    }

    /// A copy of it after NumPy's `x[subscripts] = values`.
    pub fn assigned(self, subscripts: &[&dyn Argument<'a>], values: impl Argument<'a>) -> Self {
        let (places, values) = (self.builder.raw_values(subscripts), self.builder.value(values));
        make!(self.builder, assign(self.raw, places.as_ptr(), places.len(), values.raw))
    }
}

impl fmt::Debug for Expr<'_> {
    /// It leaves the shape out, since reading that would change the plan.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Expr").field("dtype", &self.dtype()).field("rank", &self.rank()).finish()
    }
}
