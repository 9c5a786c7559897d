//! Single ops on views. Matrices are the last two axes, and any others are a batch.

use std::sync::{PoisonError, RwLock};

use crate::{op, Argument, Element, Error, Expr, Function, Result, View, ViewMut};

/// An op, and the integers that are built into its function.
type Key = (&'static str, [isize; 3]);

/// The function for `key`, which `make` is asked for only at first.
fn cached(key: Key, make: impl FnOnce() -> Result<Function>) -> Result<Function> {
    const CAPACITY: usize = 256;
    static FUNCTIONS: RwLock<Vec<(Key, Function)>> = RwLock::new(Vec::new());

    let functions = FUNCTIONS.read().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, function)) = functions.iter().find(|((op, integers), _)| (integers, op) == (&key.1, &key.0)) {
        return Ok(function.clone());
    }
    drop(functions);
    let function = make()?;
    let mut functions = FUNCTIONS.write().unwrap_or_else(PoisonError::into_inner);
    if functions.len() == CAPACITY {
        functions.remove(0);
    }
    functions.push((key, function.clone()));
    Ok(function)
}

/// Writes `op(a, integers...)` into `out`, in the type of `out`: a trace of narrow integers would be wider.
fn run<T: Element, const N: usize>(
    name: &'static str,
    a: &View<T>,
    integers: [isize; N],
    out: &mut ViewMut<T>,
) -> Result<()> {
    let key = (name, std::array::from_fn(|n| integers.get(n).copied().unwrap_or(0)));
    let make = || {
        Function::build(["a"], move |b, [a]| {
            let mut arguments: Vec<&dyn Argument> = vec![&a];
            arguments.extend(integers.iter().map(|integer| integer as &dyn Argument));
            Ok(op!(b, astype(b.op(name, &arguments), a.dtype()?)))
        })
    };
    cached(key, make)?.call_into(&[a], &mut [out])
}

/// The operands of [`gemm_with`] that are conjugated as they are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Conjugate {
    pub a: bool,
    pub b: bool,
    pub c: bool,
}

/// Refuses a `c` that the language would broadcast the product to.
fn fitted<'a>(c: Expr<'a>, product: Expr<'a>) -> Result<Expr<'a>> {
    let extents: Vec<_> = (0..product.rank()?).map(|axis| product.extent(axis as i32)).collect();
    op!(c.builder(), broadcast_to(c, extents)).checked().or_else(|_| {
        Err(Error::invalid(format!("gemm: the product has shape {:?}, but c has {:?}", product.shape()?, c.shape()?)))
    })
}

/// `c = alpha * a @ b + beta * c`. If `beta` is zero, `c` is not read. New values of the two compile nothing.
///
/// ```
/// use tensorc::{gemm, View, ViewMut};
///
/// let a = View::new(&[1.0_f32, 2.0, 3.0, 4.0], &[2, 2])?;
/// let mut c = [1.0; 4];
/// gemm(2.0, &a, &a.transposed(), -1.0, &mut ViewMut::new(&mut c, &[2, 2])?)?;
/// assert_eq!(c, [9.0, 21.0, 21.0, 49.0]);
/// # Ok::<(), tensorc::Error>(())
/// ```
pub fn gemm<T: Element>(alpha: T, a: &View<T>, b: &View<T>, beta: T, c: &mut ViewMut<T>) -> Result<()> {
    gemm_with(Conjugate::default(), alpha, a, b, beta, c)
}

/// The same, with some operands conjugated.
pub fn gemm_with<T: Element>(
    conjugate: Conjugate,
    alpha: T,
    a: &View<T>,
    b: &View<T>,
    beta: T,
    c: &mut ViewMut<T>,
) -> Result<()> {
    let Conjugate { a: conj_a, b: conj_b, c: conj_c } = conjugate;
    // Without `c` among its inputs, the product is written straight into it.
    let make = || {
        Function::build_variadic(move |builder, inputs| {
            let (alpha, a, b, c) = (inputs[0], inputs[1], inputs[2], inputs.get(4).copied());
            let c = c.map(|c| fitted(c, a.matmul(b))).transpose()?;
            let beta = inputs.get(3).copied().unwrap_or_else(|| builder.value(false));
            Ok(op!(builder, gemm(a, b, c, alpha, beta, conj_a = conj_a, conj_b = conj_b, conj_c = conj_c)))
        })
    };
    let function = cached(("gemm", [conj_a, conj_b, conj_c].map(isize::from)), make)?;
    if beta == T::default() {
        function.call_into(&[&alpha, a, b], &mut [c])
    } else {
        function.update(&[&alpha, a, b, &beta], &mut [c])
    }
}

/// Keeps what is on and below diagonal `k`, and writes zeros above it.
///
/// ```
/// let mut lower = [9; 4];
/// tensorc::tril(&tensorc::View::new(&[1, 2, 3, 4], &[2, 2])?, 0, &mut tensorc::ViewMut::new(&mut lower, &[2, 2])?)?;
/// assert_eq!(lower, [1, 0, 3, 4]);
/// # Ok::<(), tensorc::Error>(())
/// ```
pub fn tril<T: Element>(a: &View<T>, k: isize, out: &mut ViewMut<T>) -> Result<()> {
    run("tril", a, [k], out)
}

/// Keeps what is on and above diagonal `k`, and writes zeros below it.
pub fn triu<T: Element>(a: &View<T>, k: isize, out: &mut ViewMut<T>) -> Result<()> {
    run("triu", a, [k], out)
}

/// The lower or the upper triangle, and its mirror image.
pub fn symmetric<T: Element>(a: &View<T>, lower: bool, out: &mut ViewMut<T>) -> Result<()> {
    run("symmetric", a, [lower.into()], out)
}

/// The diagonal that is `offset` above the main one, as the last axis.
pub fn diagonal<T: Element>(a: &View<T>, offset: isize, out: &mut ViewMut<T>) -> Result<()> {
    run("diagonal", a, [offset], out)
}

/// Puts the last axis on that diagonal of square matrices of zeros.
pub fn diag_embed<T: Element>(v: &View<T>, offset: isize, out: &mut ViewMut<T>) -> Result<()> {
    run("diag_embed", v, [offset], out)
}

/// The sum of that diagonal. Integers wrap.
pub fn trace<T: Element>(a: &View<T>, offset: isize, out: &mut ViewMut<T>) -> Result<()> {
    run("trace", a, [offset], out)
}

/// The diagonal of any two axes of one extent. It stays in the place of the first, and the second goes.
pub fn extract_diagonal<T: Element>(a: &View<T>, axes: [isize; 2], out: &mut ViewMut<T>) -> Result<()> {
    run("extract_diagonal", a, axes, out)
}

/// Its inverse: a new axis at position `axes[1]` of the result is tied to axis `axes[0]` of `a`.
pub fn embed_diagonal<T: Element>(a: &View<T>, axes: [isize; 2], out: &mut ViewMut<T>) -> Result<()> {
    run("embed_diagonal", a, axes, out)
}
