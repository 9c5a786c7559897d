use tensorc::*;

/// Small integers, so that all sums are exact.
fn numbers(count: usize) -> Vec<f32> {
    (0..count).map(|n| (n * 7 % 11) as f32 - 5.0).collect()
}

#[test]
fn gemm_agrees_with_loops_on_strided_matrices() -> Result<()> {
    for (m, n, k) in [(2, 3, 4), (3, 2, 0), (90, 70, 110)] {
        let (a, b, old) = (numbers(m * k), numbers(n * k), numbers(m * (n + 1)));
        for (alpha, beta) in [(1.0, 0.0), (2.0, -3.0), (0.5, 1.0)] {
            let mut expected = old.clone();
            for (i, j) in (0..m * n).map(|place| (place / n, place % n)) {
                let product: f32 = (0..k).map(|p| a[i * k + p] * b[j * k + p]).sum();
                expected[i * (n + 1) + j] = alpha * product + beta * old[i * (n + 1) + j];
            }
            let mut c = old.clone();
            let mut padded = ViewMut::strided(&mut c, 0, &[m, n], &[n as isize + 1, 1])?;
            gemm(alpha, &View::new(&a, &[m, k])?, &View::new(&b, &[n, k])?.transposed(), beta, &mut padded)?;
            assert_eq!(c, expected, "{m} {n} {k} {alpha} {beta}");
        }
    }
    Ok(())
}

#[test]
fn gemm_keeps_the_rules_of_blas() -> Result<()> {
    let a = View::new(&[1.0, 2.0, 3.0, 4.0], &[2, 2])?;
    let mut c = [f64::NAN; 4];
    gemm(1.0, &a, &a, 0.0, &mut ViewMut::new(&mut c, &[2, 2])?)?;
    assert_eq!(c, [7.0, 10.0, 15.0, 22.0]);
    for beta in [0.0, 1.0] {
        let column = View::new(&[1.0, 2.0], &[2, 1])?;
        let error = gemm(1.0, &a, &column, beta, &mut ViewMut::new(&mut c, &[2, 2])?).unwrap_err();
        assert!(error.to_string().replace(' ', "").contains("[2,1]"), "{error}");
        assert!(gemm(1.0, &a, &a, beta, &mut ViewMut::new(&mut c[..2], &[2, 1])?).is_err());
    }
    assert_eq!(c, [7.0, 10.0, 15.0, 22.0]);
    Ok(())
}

#[test]
fn gemm_takes_batches_integers_and_conjugates() -> Result<()> {
    let mut c = [1_i16, 1];
    gemm(
        2,
        &View::new(&[1, 2, 3, 4], &[2, 1, 2])?,
        &View::new(&[10, 1], &[2, 1])?,
        3,
        &mut ViewMut::new(&mut c, &[2, 1, 1])?,
    )?;
    assert_eq!(c, [27, 71]);

    let z = |re, im| Complex { re, im };
    let (a, b, mut c) = ([z(1.0, 2.0)], [z(0.0, 1.0)], [z(0.0, 5.0)]);
    let (a, b) = (View::new(&a, &[1, 1])?, View::new(&b, &[1, 1])?);
    let conjugate = Conjugate { a: true, b: false, c: true };
    gemm_with(conjugate, z(0.0, 1.0), &a, &b, z(2.0, 0.0), &mut ViewMut::new(&mut c, &[1, 1])?)?;
    assert_eq!(c, [z(-1.0_f64, -8.0)]);
    Ok(())
}

#[test]
fn triangles_and_diagonals() -> Result<()> {
    fn written(shape: &[usize], write: impl Fn(&mut ViewMut<i32>) -> Result<()>) -> Result<Vec<i32>> {
        let mut data = vec![-1; shape.iter().product()];
        write(&mut ViewMut::new(&mut data, shape)?)?;
        Ok(data)
    }
    let a = View::new(&[1, 2, 3, 4, 5, 6, 7, 8, 9], &[3, 3])?;
    let v = View::new(&[1, 2], &[2])?;
    assert_eq!(written(&[3, 3], |out| tril(&a, 0, out))?, [1, 0, 0, 4, 5, 0, 7, 8, 9]);
    assert_eq!(written(&[3, 3], |out| tril(&a, -1, out))?, [0, 0, 0, 4, 0, 0, 7, 8, 0]);
    assert_eq!(written(&[3, 3], |out| triu(&a, 1, out))?, [0, 2, 3, 0, 0, 6, 0, 0, 0]);
    assert_eq!(written(&[3, 3], |out| symmetric(&a, false, out))?, [1, 2, 3, 2, 5, 6, 3, 6, 9]);
    assert_eq!(written(&[2], |out| diagonal(&a, 1, out))?, [2, 6]);
    assert_eq!(written(&[3, 3], |out| diag_embed(&v, -1, out))?, [0, 0, 0, 1, 0, 0, 0, 2, 0]);
    assert_eq!(written(&[], |out| trace(&a, 0, out))?, [15]);

    let cube = View::new(&[1, 2, 3, 4, 5, 6, 7, 8], &[2, 2, 2])?;
    assert_eq!(written(&[2, 2], |out| extract_diagonal(&cube, [0, 2], out))?, [1, 3, 6, 8]);
    assert_eq!(written(&[2, 2], |out| embed_diagonal(&v, [0, 1], out))?, [1, 0, 0, 2]);
    assert!(written(&[2], |out| tril(&v, 0, out)).is_err());
    Ok(())
}
