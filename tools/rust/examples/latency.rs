//! Measures warm calls, with the views made anew for each. tools/bench/embedding.cpp has the same rows for C++ and C.

use std::time::Instant;

use tensorc::{gemm, op, tril, Function, Result, View, ViewMut};

/// Prints the least time of many batches.
fn report(n: usize, row: &str, mut call: impl FnMut() -> Result<()>) -> Result<()> {
    let batch = if n < 100 { 200 } else { 1 };
    let mut least = f64::INFINITY;
    for _ in 0..500 {
        let start = Instant::now();
        (0..batch).try_for_each(|_| call())?;
        least = least.min(1e6 * start.elapsed().as_secs_f64() / f64::from(batch));
    }
    println!("{row:24}{n:5}{least:12.2}");
    Ok(())
}

fn main() -> Result<()> {
    let built = Function::build(["A"], |b, [a]| Ok(op!(b, tril(a))))?;
    println!("{:24}{:>5}{:>12}", "f32[n,n]", "n", "Rust, us");
    for n in [8, 512] {
        // Memory from tensorc's pool has the alignment and the pages that it has in C++.
        let shape = [n, n];
        let ones = || Function::compile("x")?.call_one(&[&View::strided(&[1.0_f32], 0, &shape, &[0, 0])?]);
        let (input, mut output) = (ones()?, ones()?);
        let (a, c) = (input.as_slice::<f32>()?, output.as_mut_slice()?);
        report(n, "tril into an output", || tril(&View::new(a, &shape)?, 0, &mut ViewMut::new(c, &shape)?))?;
        report(n, "tril with a new one", || built.call_one(&[&View::new(a, &shape)?]).map(drop))?;
        report(n, "gemm in place", || {
            gemm(2.0, &View::new(a, &shape)?, &View::new(a, &shape)?, 0.5, &mut ViewMut::new(c, &shape)?)
        })?;
    }
    Ok(())
}
