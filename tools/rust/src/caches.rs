//! What tensorc holds between calls: memory in the CPU's pool, and kernels in the process and on disk.

use std::mem::size_of;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::{sys, Result};

/// Calls a function of the C API that gives a status.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {{
        let api = sys::api()?;
        // SAFETY: Callers pass C strings, and structs that have their `size`.
        api.check(unsafe { (api.$function)($($argument),*) })
    }};
}

/// What the process holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The freed results and workspaces that wait in the pool for reuse.
    pub pool_bytes: usize,
    /// The most that the pool holds.
    pub pool_limit_bytes: usize,
    /// The kernels in the cache now.
    pub kernels: usize,
    /// The kernels that it has compiled.
    pub compilations: usize,
    /// The times that a new plan found a kernel already compiled, here or on disk.
    pub hits: usize,
}

/// What the process holds now.
pub fn usage() -> Result<Usage> {
    let mut pool = sys::PoolInfo { size: size_of::<sys::PoolInfo>(), ..Default::default() };
    let mut cache = sys::CacheInfo { size: size_of::<sys::CacheInfo>(), ..Default::default() };
    call!(get_pool_info(sys::CPU, &mut pool))?;
    call!(get_cache_info(&mut cache))?;
    Ok(Usage {
        pool_bytes: pool.held_bytes,
        pool_limit_bytes: pool.limit_bytes,
        kernels: cache.kernels,
        compilations: cache.compilations,
        hits: cache.hits,
    })
}

/// A limit of 0 turns reuse off.
pub fn set_pool_limit(bytes: usize) -> Result<()> {
    call!(set_pool_limit(sys::CPU, bytes))
}

/// Gives all that the pool holds back to the system.
pub fn release_pool() -> Result<()> {
    call!(release_pool(sys::CPU))
}

/// Empties the process's cache of kernels. A function keeps those of its plans until it is dropped.
pub fn clear_kernels() -> Result<()> {
    call!(clear_cache())
}

/// Keeps kernels in this folder from now on, or with `None` nowhere on disk. Without a limit, that stays as it is.
pub fn set_disk_cache(folder: Option<&Path>, limit_bytes: Option<usize>) -> Result<()> {
    let folder = sys::c_string(folder.map_or(&[][..], |folder| folder.as_os_str().as_bytes()))?;
    let limit = limit_bytes.map_or(0, |bytes| bytes.clamp(1, isize::MAX as usize));
    call!(set_disk_cache(folder.as_ptr(), limit))
}

/// Removes tensorc's entries from that folder, and nothing else.
pub fn clear_disk_cache() -> Result<()> {
    call!(clear_disk_cache())
}
