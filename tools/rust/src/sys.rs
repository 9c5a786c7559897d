//! The parts of the C API that the crate uses. Its headers give each one's contract.
//!
//! The library is opened at run time, because Cargo lets no crate give a run path to the programs that depend on it.

use std::ffi::{c_void, CStr, CString};
use std::os::raw::{c_char, c_int};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr, slice};

use crate::{Error, ErrorKind, Result};

pub type Status = i32;
pub type Function = *const c_void;
pub type Tensors = *const c_void;
pub type Builder = *mut c_void;
pub type Value = *const c_void;

pub const STRICT: u32 = 1;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct DLDevice {
    device_type: i32,
    device_id: i32,
}

pub const CPU: DLDevice = DLDevice { device_type: 1, device_id: 0 };

#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct DLDataType {
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
}

/// Its extents and strides are `int64_t` in C. An extent that does not fit is negative there, and refused.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DLTensor {
    pub data: *mut c_void,
    pub device: DLDevice,
    pub ndim: i32,
    pub dtype: DLDataType,
    pub shape: *const usize,
    pub strides: *const isize,
    pub byte_offset: u64,
}

#[repr(C)]
pub struct DLManagedTensorVersioned {
    version: [u32; 2],
    manager_ctx: *mut c_void,
    pub deleter: unsafe extern "C" fn(*mut DLManagedTensorVersioned),
    flags: u64,
    pub dl_tensor: DLTensor,
}

#[repr(C)]
pub struct ErrorInfo {
    pub status: Status,
    pub message: *const c_char,
    pub cause: *const c_char,
    pub op: *const c_char,
    pub line: usize,
    pub column: usize,
    pub length: usize,
}

#[repr(C)]
pub struct Program {
    pub size: usize,
    pub body: unsafe extern "C" fn(*mut c_void, Builder, *const Value, usize) -> Value,
    pub context: *mut c_void,
    pub release: unsafe extern "C" fn(*mut c_void),
    pub input_names: *const *const c_char,
    pub input_count: usize,
    pub flags: u32,
}

#[repr(C)]
pub struct StepCost {
    pub kind: i32,
    pub name: *const c_char,
    pub reason: *const c_char,
    pub flops: f64,
    pub bytes: f64,
}

#[repr(C)]
pub struct Costs {
    pub flops: f64,
    pub bytes: f64,
    pub dense_flops: f64,
    pub workspace_bytes: usize,
    pub steps: *const *const StepCost,
    pub step_count: usize,
    pub identities: *const *const c_char,
    pub identity_count: usize,
}

#[repr(C)]
#[derive(Default)]
pub struct PoolInfo {
    pub size: usize,
    pub held_bytes: usize,
    pub limit_bytes: usize,
}

#[repr(C)]
#[derive(Default)]
pub struct CacheInfo {
    pub size: usize,
    pub compilations: usize,
    pub hits: usize,
    pub kernels: usize,
}

extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
}

/// Declares each function by its name in C, less the `tensorc_`.
macro_rules! api {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            fn open() -> Result<Self> {
                let library = open_library()?;
                Ok(Self {$($name: {
                    type Pointer = unsafe extern "C" fn($($parameter),*) $(-> $result)?;
                    let address = symbol(library, concat!("tensorc_", stringify!($name)))?;
                    // SAFETY: The headers declare the function with this type.
                    unsafe { mem::transmute::<*mut c_void, Pointer>(address) }
                },)*})
            }
        }
    };
}

api! {
    last_error_info() -> *const ErrorInfo;
    compile(*const c_char, u32, *mut Function) -> Status;
    build(*const Program, *mut Function) -> Status;
    with_dynamic_axes(Function, *const *const c_char, usize, *mut Function) -> Status;
    function_free(Function);
    input_count(Function) -> usize;
    input_name(Function, usize) -> *const c_char;
    describe_outputs(Function, *const DLTensor, usize, *mut Tensors) -> Status;
    call(Function, *const DLTensor, usize, *const c_void, *mut Tensors) -> Status;
    call_into(Function, *const DLTensor, usize, *const DLTensor, usize, *const c_void) -> Status;
    explain(Function, *const DLTensor, usize, *const c_char, *mut *const Costs) -> Status;
    costs_free(*const Costs);
    tensors_count(Tensors) -> usize;
    tensors_array(Tensors) -> *const DLTensor;
    tensors_share(Tensors, usize, *mut *mut DLManagedTensorVersioned) -> Status;
    tensors_free(Tensors);

    op(Builder, *const c_char, *const Value, usize) -> Value;
    keyword(Builder, *const c_char, Value) -> Value;
    apply(Builder, Function, *const Value, usize) -> Value;
    bool(Builder, i32) -> Value;
    int(Builder, i64) -> Value;
    uint(Builder, u64) -> Value;
    float(Builder, f64) -> Value;
    complex(Builder, f64, f64) -> Value;
    string(Builder, *const c_char) -> Value;
    dtype(Builder, DLDataType) -> Value;
    none(Builder) -> Value;
    tuple(Builder, *const Value, usize) -> Value;
    item(Builder, Value, isize) -> Value;
    subscript(Builder, Value, *const Value, usize) -> Value;
    assign(Builder, Value, *const Value, usize, Value) -> Value;
    slice(Builder, Value, Value, Value) -> Value;
    ellipsis(Builder) -> Value;
    extent(Builder, Value, i32) -> Value;
    fault(Builder, Status, *const c_char) -> Value;
    value_status(Value) -> Status;
    value_dtype(Value, *mut DLDataType) -> Status;
    value_rank(Value, *mut i32) -> Status;
    value_shape(Value, *mut *const usize) -> Status;

    get_pool_info(DLDevice, *mut PoolInfo) -> Status;
    set_pool_limit(DLDevice, usize) -> Status;
    release_pool(DLDevice) -> Status;
    get_cache_info(*mut CacheInfo) -> Status;
    clear_cache() -> Status;
    set_disk_cache(*const c_char, usize) -> Status;
    clear_disk_cache() -> Status;
}

fn open_library() -> Result<*mut c_void> {
    const RTLD_NOW: c_int = 2;
    let name = concat!("libtensorc.so.", env!("CARGO_PKG_VERSION_MAJOR"));
    let recorded = Some(env!("TENSORC_LIB_DIR")).filter(|folder| !folder.is_empty());
    let mut causes = Vec::new();
    for path in recorded.map(|folder| format!("{folder}/{name}")).into_iter().chain([name.to_owned()]) {
        // SAFETY: The path is a C string, and the library may be loaded at any time.
        let library = unsafe { dlopen(c_string(path)?.as_ptr(), RTLD_NOW) };
        if !library.is_null() {
            return Ok(library);
        }
        // SAFETY: This thread's `dlopen` has just failed, so there is a message.
        causes.push(unsafe { string(dlerror()) });
    }
    let remedy =
        "install tensorc, set PKG_CONFIG_PATH or TENSORC_LIB_DIR, and build again after `cargo clean -p tensorc`";
    Err(Error::new(ErrorKind::Unavailable, format!("{}; {remedy}", causes.join("; "))))
}

fn symbol(library: *mut c_void, name: &str) -> Result<*mut c_void> {
    // SAFETY: The library is open, and the name is a C string.
    let address = unsafe { dlsym(library, c_string(name)?.as_ptr()) };
    if address.is_null() {
        return Err(Error::new(
            ErrorKind::Unavailable,
            format!("libtensorc is older than this crate: it lacks {name}"),
        ));
    }
    Ok(address)
}

/// The library's functions, which are never unloaded. Threads that race for them each make an equal table.
pub fn api() -> Result<&'static Api> {
    static API: AtomicPtr<Api> = AtomicPtr::new(ptr::null_mut());
    let mut api = API.load(Ordering::Acquire);
    if api.is_null() {
        api = Box::into_raw(Box::new(Api::open()?));
        API.store(api, Ordering::Release);
    }
    // SAFETY: No table is ever freed or changed.
    Ok(unsafe { &*api })
}

pub fn c_string(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|error| Error::invalid(format!("a string has a NUL at byte {}", error.nul_position())))
}

/// # Safety
/// `text` is a C string.
pub unsafe fn string(text: *const c_char) -> String {
    // SAFETY: The caller promises it.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// An array from C, where an empty one may be null.
///
/// # Safety
/// Unless `count` is 0, `first` points to as many items, which stay as they are for `'a`.
pub unsafe fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    // SAFETY: The caller promises it.
    unsafe { slice::from_raw_parts(first, count) }
}
