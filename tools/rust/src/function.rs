use std::ffi::{c_void, CString};
use std::sync::Arc;
use std::{fmt, mem, ptr};

use crate::body::{self, Body};
use crate::sys::{self, Api, DLTensor};
use crate::{Builder, Costs, DType, Error, Expr, Input, Output, Result, Tensor};

/// How a function is made: `Options::new().strict(true).compile(text)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    strict: bool,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps products grouped as written, and NumPy's inf and NaN.
    #[must_use]
    pub fn strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    fn flags(self) -> u32 {
        u32::from(self.strict) * sys::STRICT
    }

    /// As [`Function::compile`].
    pub fn compile(self, text: &str) -> Result<Function> {
        let (api, text) = (sys::api()?, sys::c_string(text)?);
        // SAFETY: The text is a C string.
        Function::create(api, |function| unsafe { (api.compile)(text.as_ptr(), self.flags(), function) })
    }

    /// As [`Function::build`].
    pub fn build<const N: usize, F>(self, input_names: [&str; N], body: F) -> Result<Function>
    where
        F: for<'a> Fn(Builder<'a>, [Expr<'a>; N]) -> Result<Expr<'a>> + Send + Sync + 'static,
    {
        // The library has checked the number of inputs.
        self.build_named(Some(&input_names), move |builder, inputs| body(builder, std::array::from_fn(|n| inputs[n])))
    }

    /// As [`Function::build_variadic`].
    pub fn build_variadic<F>(self, body: F) -> Result<Function>
    where
        F: for<'a> Fn(Builder<'a>, &[Expr<'a>]) -> Result<Expr<'a>> + Send + Sync + 'static,
    {
        self.build_named(None, body)
    }

    fn build_named<F>(self, input_names: Option<&[&str]>, closure: F) -> Result<Function>
    where
        F: for<'a> Fn(Builder<'a>, &[Expr<'a>]) -> Result<Expr<'a>> + Send + Sync + 'static,
    {
        let api = sys::api()?;
        let names = c_strings(input_names.unwrap_or_default())?;
        let addresses: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let context = Box::into_raw(Box::new(Body { api, closure: Box::new(closure) }));
        let program = sys::Program {
            size: mem::size_of::<sys::Program>(),
            body: body::run,
            context: context.cast(),
            release: body::release,
            input_names: input_names.map_or(ptr::null(), |_| addresses.as_ptr()),
            input_count: addresses.len(),
            flags: self.flags(),
        };
        // SAFETY: The callbacks fit the context, and the names are C strings.
        let function = Function::create(api, |function| unsafe { (api.build)(&program, function) });
        if function.is_err() {
            // SAFETY: The library has not taken it.
            drop(unsafe { Box::from_raw(context) });
        }
        function
    }
}

fn c_strings(texts: &[&str]) -> Result<Vec<CString>> {
    texts.iter().map(|&text| sys::c_string(text)).collect()
}

struct Handle {
    api: &'static Api,
    raw: sys::Function,
}

// SAFETY: The C API is safe from several threads, and a body is Send and Sync.
unsafe impl Send for Handle {}
// SAFETY: The same.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: This is its only owner.
        unsafe { (self.api.function_free)(self.raw) };
        body::resume_panic();
    }
}

/// A `tensorc_tensors`.
struct Results {
    api: &'static Api,
    raw: sys::Tensors,
}

impl Results {
    fn array(&self) -> &[DLTensor] {
        // SAFETY: The handle owns the array.
        unsafe { sys::array((self.api.tensors_array)(self.raw), (self.api.tensors_count)(self.raw)) }
    }

    /// # Safety
    /// No position is taken twice.
    unsafe fn take(&self, position: usize) -> Result<Tensor> {
        let dtype = DType::from_dlpack(self.array()[position].dtype)?;
        let mut managed = ptr::null_mut();
        // SAFETY: The handle is alive, and touches no element again.
        unsafe {
            self.api.check((self.api.tensors_share)(self.raw, position, &mut managed))?;
            Ok(Tensor::own(managed, dtype))
        }
    }
}

impl Drop for Results {
    fn drop(&mut self) {
        // SAFETY: This is its only owner. It may be null.
        unsafe { (self.api.tensors_free)(self.raw) }
    }
}

fn dlpack_of(inputs: &[&dyn Input]) -> Vec<DLTensor> {
    inputs.iter().map(|input| input.dlpack()).collect()
}

/// A program for inputs of any types, shapes and strides. The first call with each such signature compiles it, and
/// later ones only launch. Clones share their plans, and any threads may call at once.
#[derive(Clone)]
pub struct Function(Arc<Handle>);

impl Function {
    /// Parses a program in tensorc's language.
    ///
    /// ```
    /// let f = tensorc::Function::compile("lambda A, s: s * trace(A)")?;
    /// let a = tensorc::View::new(&[1.0, 2.0, 3.0, 4.0], &[2, 2])?;
    /// assert_eq!(f.call_one(&[&a, &0.5])?.as_slice::<f64>()?, [2.5]);
    /// # Ok::<(), tensorc::Error>(())
    /// ```
    pub fn compile(text: &str) -> Result<Self> {
        Options::new().compile(text)
    }

    /// Makes a function of a closure that builds the results from the inputs. That runs when the function meets new
    /// types or shapes, so it may look at them. If it fails or panics, so does the call.
    ///
    /// ```
    /// use tensorc::{op, Error, Function, View};
    ///
    /// let center = Function::build(["x"], |b, [x]| match x.rank()? {
    ///     0 => Err(Error::invalid("a number has no center")),
    ///     _ => Ok(x - op!(b, sum(x, axis = 0)) / x.extent(0)),
    /// })?;
    /// assert_eq!(center.call_one(&[&View::new(&[1.0, 5.0], &[2])?])?.as_slice::<f64>()?, [-2.0, 2.0]);
    /// assert_eq!(center.call_one(&[&1.0]).unwrap_err().to_string(), "a number has no center");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn build<const N: usize, F>(input_names: [&str; N], body: F) -> Result<Self>
    where
        F: for<'a> Fn(Builder<'a>, [Expr<'a>; N]) -> Result<Expr<'a>> + Send + Sync + 'static,
    {
        Options::new().build(input_names, body)
    }

    /// The same for any number of inputs.
    pub fn build_variadic<F>(body: F) -> Result<Self>
    where
        F: for<'a> Fn(Builder<'a>, &[Expr<'a>]) -> Result<Expr<'a>> + Send + Sync + 'static,
    {
        Options::new().build_variadic(body)
    }

    fn create(api: &'static Api, make: impl FnOnce(&mut sys::Function) -> sys::Status) -> Result<Self> {
        let mut raw = ptr::null();
        api.check(make(&mut raw))?;
        Ok(Self(Arc::new(Handle { api, raw })))
    }

    /// The same program, with plans that serve a range of extents. Each string names the axes of one input, as
    /// `"rows,columns"` does, or `",columns"` if the first is fixed. An empty one names none.
    pub fn with_dynamic_axes(&self, axes: &[&str]) -> Result<Self> {
        let Handle { api, raw } = *self.0;
        let names = c_strings(axes)?;
        let addresses: Vec<_> =
            names.iter().map(|name| if name.as_bytes().is_empty() { ptr::null() } else { name.as_ptr() }).collect();
        // SAFETY: The array has this many C strings or nulls.
        Self::create(api, |new| unsafe { (api.with_dynamic_axes)(raw, addresses.as_ptr(), addresses.len(), new) })
    }

    /// In the order in which a call takes them. There are none if it takes any number.
    pub fn input_names(&self) -> Vec<String> {
        let Handle { api, raw } = *self.0;
        // SAFETY: Each position below the count has a name.
        unsafe { (0..(api.input_count)(raw)).map(|n| sys::string((api.input_name)(raw, n))).collect() }
    }

    /// The type and the shape of each result. It reads no data, and compiles nothing.
    pub fn describe_outputs(&self, inputs: &[&dyn Input]) -> Result<Vec<(DType, Vec<usize>)>> {
        let (Handle { api, raw }, inputs) = (&*self.0, dlpack_of(inputs));
        let mut results = Results { api, raw: ptr::null() };
        // SAFETY: The inputs are borrowed for the call.
        api.check_traced(unsafe { (api.describe_outputs)(*raw, inputs.as_ptr(), inputs.len(), &mut results.raw) })?;
        let describe = |tensor: &DLTensor| {
            // SAFETY: `results` owns the shape.
            Ok((DType::from_dlpack(tensor.dtype)?, unsafe { sys::array(tensor.shape, tensor.ndim as usize) }.to_vec()))
        };
        results.array().iter().map(describe).collect()
    }

    /// What a call would do. It plans, but reads no data and compiles nothing.
    pub fn explain(&self, inputs: &[&dyn Input]) -> Result<Costs> {
        let (Handle { api, raw }, inputs) = (&*self.0, dlpack_of(inputs));
        let mut costs = ptr::null();
        // SAFETY: The inputs are borrowed for the call, and the costs are copied before they are freed.
        unsafe {
            api.check_traced((api.explain)(*raw, inputs.as_ptr(), inputs.len(), ptr::null(), &mut costs))?;
            let copy = Costs::copy_of(&*costs);
            (api.costs_free)(costs);
            Ok(copy)
        }
    }

    fn results(&self, inputs: &[&dyn Input]) -> Result<Results> {
        let (Handle { api, raw }, inputs) = (&*self.0, dlpack_of(inputs));
        let mut results = Results { api, raw: ptr::null() };
        // SAFETY: The inputs are borrowed for the call, which only reads them, and is complete when it returns.
        api.check_traced(unsafe { (api.call)(*raw, inputs.as_ptr(), inputs.len(), ptr::null(), &mut results.raw) })?;
        Ok(results)
    }

    /// Runs the program, and returns new results.
    pub fn call(&self, inputs: &[&dyn Input]) -> Result<Vec<Tensor>> {
        let results = self.results(inputs)?;
        // SAFETY: Each is taken once.
        (0..results.array().len()).map(|position| unsafe { results.take(position) }).collect()
    }

    /// The same for a program that has one result.
    pub fn call_one(&self, inputs: &[&dyn Input]) -> Result<Tensor> {
        let results = self.results(inputs)?;
        match results.array().len() {
            // SAFETY: It is taken once.
            1 => unsafe { results.take(0) },
            count => Err(Error::invalid(format!("the program has {count} results: use `call` to get them all"))),
        }
    }

    /// Writes the results into `outputs`, which must have their types and shapes.
    pub fn call_into(&self, inputs: &[&dyn Input], outputs: &mut [&mut dyn Output]) -> Result<()> {
        self.write(inputs, outputs, inputs.len())
    }

    /// Works in place: the program takes `inputs` and then `outputs`, and its results replace the outputs.
    ///
    /// ```
    /// let axpy = tensorc::Function::build(["a", "x", "y"], |_, [a, x, y]| Ok(a * x + y))?;
    /// let (x, mut y) = ([1, 2], [10, 20]);
    /// axpy.update(&[&3, &tensorc::View::new(&x, &[2])?], &mut [&mut tensorc::ViewMut::new(&mut y, &[2])?])?;
    /// assert_eq!(y, [13, 26]);
    /// # Ok::<(), tensorc::Error>(())
    /// ```
    pub fn update(&self, inputs: &[&dyn Input], outputs: &mut [&mut dyn Output]) -> Result<()> {
        self.write(inputs, outputs, inputs.len() + outputs.len())
    }

    /// The program reads the first `read` of the inputs and the outputs together.
    fn write(&self, inputs: &[&dyn Input], outputs: &mut [&mut dyn Output], read: usize) -> Result<()> {
        let Handle { api, raw } = *self.0;
        let all: Vec<_> = inputs.iter().map(|x| x.dlpack()).chain(outputs.iter().map(|y| y.dlpack())).collect();
        let written = &all[inputs.len()..];
        // SAFETY: The inputs are borrowed for the call, and the outputs exclusively. The library checks their types,
        // and lets an output be an input too.
        api.check_traced(unsafe {
            (api.call_into)(raw, all.as_ptr(), read, written.as_ptr(), written.len(), ptr::null())
        })
    }

    /// Its `tensorc_function*`, for the rest of the C API, such as calls on a GPU and the code generator. It is valid
    /// while `self` is. A body that panics during such a call fails it, and the panic goes on at this thread's next call
    /// through the crate.
    pub fn as_ptr(&self) -> *const c_void {
        self.0.raw
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Function").field("inputs", &self.input_names()).finish()
    }
}
