//! Safe bindings of tensorc, a JIT compiler for tensor expressions that skips what is zero, symmetric or unread.
//!
//! A [`View`] gives a shape and strides to a slice of yours. [`gemm`], [`tril`], [`diagonal`] and their kin work on
//! views directly. A [`Function`] is a whole program, which is compiled for the layouts that it meets.
//!
//! ```
//! use tensorc::{op, Function, View, ViewMut};
//!
//! let f = Function::build(["A", "v"], |b, [a, v]| Ok(op!(b, tril(a)).matmul(v) + 1))?;
//!
//! let a = View::new(&[1.0_f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let v = View::new(&[1.0_f32, 2.0], &[2])?;
//! let mut y = [0.0_f32; 2];
//! f.call_into(&[&a, &v], &mut [&mut ViewMut::new(&mut y, &[2])?])?;
//! assert_eq!(y, [2.0, 12.0]);
//! # Ok::<(), tensorc::Error>(())
//! ```
//!
//! Calls run on the CPU, and are complete when they return. The shared library is opened at first use: from the folder
//! that `TENSORC_LIB_DIR` or pkg-config named when the crate was built, or else from wherever the system's loader finds
//! it. Without it, calls fail with [`ErrorKind::Unavailable`].

#![warn(missing_docs, unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("tensorc runs on 64-bit Linux");

mod argument;
mod body;
pub mod caches;
mod costs;
mod element;
mod error;
mod expr;
mod function;
mod operators;
mod routines;
mod sys;
mod tensor;
mod view;

pub use argument::{Argument, Ellipsis, Keyword, NewAxis, Step};
pub use costs::{Costs, StepCost, StepKind};
pub use element::{Bf16, Complex, DType, Element, F16};
pub use error::{Error, ErrorKind, Position, Result};
pub use expr::{Builder, Expr};
pub use function::{Function, Options};
pub use routines::{diag_embed, diagonal, embed_diagonal, extract_diagonal, gemm, gemm_with, symmetric, trace};
pub use routines::{tril, triu, Conjugate};
pub use tensor::Tensor;
pub use view::{Input, Output, View, ViewMut};
