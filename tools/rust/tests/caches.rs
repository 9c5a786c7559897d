//! The caches belong to the process, so this test has one of its own.

use std::path::Path;

use tensorc::{caches, gemm, Function, Result, View, ViewMut};

#[test]
fn caches_are_counted_moved_and_cleared() -> Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernels");
    caches::set_disk_cache(Some(&folder), Some(1 << 20))?;
    caches::clear_disk_cache()?;
    let run = || Function::compile("-x")?.call_one(&[&View::strided(&[1.0], 0, &[1000], &[0])?]);
    run()?;
    assert!(caches::usage()?.pool_bytes >= 8000);
    caches::release_pool()?;
    caches::set_pool_limit(5)?;
    caches::clear_kernels()?;
    let usage = caches::usage()?;
    assert_eq!((usage.pool_bytes, usage.pool_limit_bytes, usage.kernels, usage.compilations), (0, 5, 0, 1));
    run()?;
    assert_eq!((caches::usage()?.compilations, caches::usage()?.hits), (1, 1));
    caches::clear_kernels()?;
    caches::set_disk_cache(None, None)?;
    run()?;
    assert_eq!(caches::usage()?.compilations, 2);

    let (a, mut c) = (View::new(&[1.0; 4], &[2, 2])?, [0.0; 4]);
    gemm(2.0, &a, &a, 3.0, &mut ViewMut::new(&mut c, &[2, 2])?)?;
    let before = caches::usage()?;
    gemm(4.0, &a, &a, 5.0, &mut ViewMut::new(&mut c, &[2, 2])?)?;
    assert_eq!((c, caches::usage()?), ([28.0; 4], before));
    Ok(())
}
