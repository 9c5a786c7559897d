//! A closure as the C API's callback. A panic in it is carried around the library, to the call that ran it.

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::{mem, ptr};

use crate::sys::{self, Api, Status};
use crate::{Builder, Expr, Result};

type Closure = dyn for<'a> Fn(Builder<'a>, &[Expr<'a>]) -> Result<Expr<'a>> + Send + Sync;

pub struct Body {
    pub api: &'static Api,
    pub closure: Box<Closure>,
}

thread_local! {
    /// It has no destructor, so that calls also work while a thread's other locals are dropped.
    static PANIC: Cell<Option<mem::ManuallyDrop<Box<dyn Any + Send>>>> = const { Cell::new(None) };
}

/// Once there is a panic, this runs nothing more: the library may try a body again.
fn catching<T>(action: impl FnOnce() -> T) -> Option<T> {
    let mut caught = PANIC.with(Cell::take);
    let mut result = None;
    if caught.is_none() {
        match panic::catch_unwind(AssertUnwindSafe(action)) {
            Ok(value) => result = Some(value),
            Err(payload) => caught = Some(mem::ManuallyDrop::new(payload)),
        }
    }
    PANIC.with(|panic| panic.set(caught));
    result
}

/// Must follow each call into the library that may run or release a body.
pub fn resume_panic() {
    if let Some(payload) = PANIC.with(Cell::take) {
        panic::resume_unwind(mem::ManuallyDrop::into_inner(payload));
    }
}

impl Api {
    /// As `check`, for a call that may have run a body.
    pub(crate) fn check_traced(&self, status: Status) -> Result<()> {
        resume_panic();
        self.check(status)
    }
}

/// # Safety
/// `context` is a `Body`, and the rest is what the library gives a callback.
pub unsafe extern "C" fn run(
    context: *mut c_void,
    builder: sys::Builder,
    inputs: *const sys::Value,
    count: usize,
) -> sys::Value {
    // SAFETY: The caller promises it. The closure is generic in the builder's lifetime, so nothing outlives this call.
    let (body, builder, inputs) = unsafe {
        let body = &*context.cast::<Body>();
        (body, Builder::new(body.api, builder), sys::array(inputs, count))
    };
    let build = || {
        let inputs: Vec<_> = inputs.iter().map(|&input| builder.wrap(input)).collect();
        (body.closure)(builder, &inputs).unwrap_or_else(|error| builder.fault(error)).raw()
    };
    catching(build).unwrap_or(ptr::null())
}

/// # Safety
/// `context` is a boxed `Body` that is not used again.
pub unsafe extern "C" fn release(context: *mut c_void) {
    // SAFETY: The caller promises it.
    let mut body = mem::ManuallyDrop::new(unsafe { Box::from_raw(context.cast::<Body>()) });
    // SAFETY: It is dropped only here.
    catching(|| unsafe { mem::ManuallyDrop::drop(&mut body) });
}
