use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::Arc;
use std::thread;

use tensorc::*;

const NUMBERS: [f64; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];

fn matrix() -> View<'static, f64> {
    View::new(&NUMBERS, &[2, 3]).unwrap()
}

/// The closure gives what the text does, in each result.
fn check<F>(text: &str, body: F)
where
    F: for<'a> Fn(Builder<'a>, Expr<'a>) -> Expr<'a> + Send + Sync + 'static,
{
    let results = |function: Result<Function>| -> Vec<_> {
        let tensors = function.unwrap().call(&[&matrix()]).unwrap();
        tensors.iter().map(|y| (y.shape().to_vec(), y.as_slice::<f64>().unwrap().to_vec())).collect()
    };
    assert_eq!(
        results(Function::build(["A"], move |b, [a]| Ok(body(b, a)))),
        results(Function::compile(text)),
        "{text}"
    );
}

#[test]
fn operators_are_the_languages() {
    check("(1 - A) * A / 4 + -A % 4", |_, a| (1 - a) * a / 4 + -a % 4);
    check("0.5 * A ** 2 // 3, A.T @ A, A.mT, A.mH", |b, a| {
        b.value([(0.5 * a.pow(2)).floor_div(3), a.t().matmul(a), a.mt(), a.mh()])
    });
    check("A * ((A > 1) & (A <= 5) & ~(A == 3) | ((A >= 6) != ((A < 2) & (A != 0))))", |_, a| {
        a * ((a.gt(1) & a.le(5) & !a.eq(3)) | (a.ge(6) ^ (a.lt(2) & a.ne(0))))
    });
    check("astype(A, i32) * 4 + 0.5", |b, a| {
        let mut x = op!(b, astype(a, DType::I32)) << 3 >> 1;
        x += 0.5;
        x
    });
}

#[test]
fn arguments_are_the_languages() {
    check("tril(A, -1, fill=7)", |b, a| op!(b, tril(a, -1, fill = 7,)));
    check("sum(A, None), sum(A, 1)", |b, a| b.value((op!(b, sum(a, None::<i32>)), op!(b, sum(a, Some(1))))));
    check("einsum('ij,kj->ik', A, A)", |b, a| op!(b, einsum("ij,kj->ik", a, a)));
    check("reshape(concat((A, A), 1), (4, -1))", |b, a| op!(b, reshape(op!(b, concat(vec![a, a], 1)), (4_usize, -1))));
    check("imag(A * (1 + 2j))", |b, a| op!(b, imag(a * Complex { re: 1.0, im: 2.0 })));
    check("where(A > 2, A, 0)", |b, a| op!(b, where(a.gt(2), a, 0)));
    check("A[..., 1:], A[-1, None, :2], A[:, 0:1], A[::-1, :0:-2]", |b, a| {
        b.value([
            a.at(&[&Ellipsis, &(1..)]),
            a.at(&[&-1, &NewAxis, &(..2)]),
            a.at(&[&(..), &(0..1)]),
            a.at(&[&Step(.., -1), &Step(..0, -2)]),
        ])
    });
    check("pad(A, ((0, 1), (2, 0)), mode='edge'), clip(A, max=4), norm(A, 1), linspace(0, 1, 3)", |b, a| {
        let padded = op!(b, pad(a, ((0, 1), (2, 0)), mode = "edge"));
        b.value([padded, op!(b, clip(a, max = 4)), op!(b, norm(a, 1)), op!(b, linspace(0, 1, 3))])
    });
    check("A[0][topk(A, 2)[1]]", |b, a| a.at(&[&0]).at(&[&op!(b, topk(a, 2)).item(1)]));
    check("concat((A[:1], A[1:] * 0 + 9))", |_, a| a.assigned(&[&1], 9));
    let inner = Function::compile("y[i] = s * sum[k](A[k, i])").unwrap();
    check("2 * sum(A, 0)", move |b, a| b.apply(&inner, &[&2, &a]));
}

#[test]
fn a_body_sees_each_type_and_shape() -> Result<()> {
    let f = Function::build_variadic(|b, inputs| {
        let last = inputs[inputs.len() - 1].t();
        Ok(b.value((inputs.len(), last.shape()?.first().copied().unwrap_or(0), last.dtype()? == DType::F64)))
    })?;
    let read = |results: Vec<Tensor>| -> Result<_> {
        Ok((results[0].as_slice::<i64>()?[0], results[1].as_slice::<i64>()?[0], results[2].as_slice::<bool>()?[0]))
    };
    assert_eq!(read(f.call(&[&1, &matrix()])?)?, (2, 3, true));
    assert_eq!(read(f.call(&[&1_u8])?)?, (1, 0, false));
    assert!(f.input_names().is_empty());
    assert!(f.call_one(&[&1]).unwrap_err().to_string().contains("3 results"));
    Ok(())
}

#[test]
fn dynamic_axes_share_a_plan() -> Result<()> {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let mean = Function::build(["s", "x"], |b, [s, x]| {
        RUNS.fetch_add(1, Ordering::Relaxed);
        Ok(s * op!(b, sum(x)) / x.extent(0))
    })?;
    let mean = mean.with_dynamic_axes(&["", "n"])?;
    for n in [3, 5, 6] {
        assert_eq!(mean.call_one(&[&2.0, &View::new(&NUMBERS[..n], &[n])?])?.as_slice::<f64>()?, [n as f64 + 1.0]);
    }
    assert_eq!(RUNS.load(Ordering::Relaxed), 1);
    Ok(())
}

#[test]
fn errors_are_data() -> Result<()> {
    let error = Function::compile("x = A\n  x @ x")?.call(&[&matrix()]).unwrap_err();
    assert_eq!(error.position(), Some(Position { line: 2, column: 5, length: 1 }));
    assert!(error.reason().starts_with("matmul: the inner extents") && error.to_string().starts_with("line 2"));

    let error = Function::build(["A"], |b, [a]| Ok(op!(b, tril(a, "k")) + 1))?.call(&[&matrix()]).unwrap_err();
    assert_eq!((error.kind(), error.op(), error.position()), (ErrorKind::Invalid, Some("tril"), None));
    let checked = Function::build(["A"], |b, [a]| op!(b, tril(a, "k")).checked())?;
    assert_eq!(checked.call(&[&matrix()]).unwrap_err(), error);

    let nul = Function::build([], |b, []| Ok(b.op("e\0xp", &[])))?;
    assert_eq!(nul.call(&[]).unwrap_err().to_string(), "a string has a NUL at byte 1");
    assert!(Function::compile("A\0 + B").is_err());
    assert!(Function::build(["x", "x"], |_, [x, _]| Ok(x)).is_err());

    let take = Function::compile("take(A, i)")?;
    assert_eq!(take.call(&[&matrix(), &6]).unwrap_err().kind(), ErrorKind::Invalid);
    assert!(take.call(&[&matrix()]).unwrap_err().to_string().contains("takes 2 inputs (A, i)"));
    assert!(take.call_one(&[&matrix(), &5])?.as_slice::<f32>().is_err());
    Ok(())
}

#[test]
fn a_panic_in_a_body_comes_out_of_the_call_once() -> Result<()> {
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = runs.clone();
    let inner = Function::build(["x"], move |_, [x]| {
        if x.rank()? > 0 {
            counter.fetch_add(1, Ordering::Relaxed);
            std::panic::panic_any(7_u8);
        }
        Ok(x)
    })?;
    let outer = Function::build(["x"], move |b, [x]| Ok(b.apply(&inner, &[&x])))?;
    let dynamic = outer.with_dynamic_axes(&["n,m"])?;
    for function in [&outer, &dynamic] {
        let payload = catch_unwind(AssertUnwindSafe(|| function.call(&[&matrix()]))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&7_u8));
    }
    assert_eq!(runs.load(Ordering::Relaxed), 2);
    assert_eq!(outer.call_one(&[&3])?.as_slice::<i32>()?, [3]);
    drop((outer, dynamic));
    assert_eq!(Arc::strong_count(&runs), 1);
    Ok(())
}

#[test]
fn a_panic_in_dropping_a_body_comes_out_of_the_drop() {
    struct Touchy;
    impl Drop for Touchy {
        fn drop(&mut self) {
            panic!("dropped");
        }
    }
    let touchy = Touchy;
    let f = Function::build(["x"], move |_, [x]| Ok(x + std::mem::size_of_val(&touchy))).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| drop(f))).is_err());
}

#[test]
fn threads_share_a_function_and_pass_on_its_results() -> Result<()> {
    let f = Function::build(["A", "s"], |b, [a, s]| Ok(op!(b, sum(a, 1)) * s))?;
    let (f, a) = (&f, matrix());
    let mut results = thread::scope(|scope| {
        let calls: Vec<_> = (0..4).map(|n| scope.spawn(move || f.call_one(&[&a, &n]))).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect::<Result<Vec<_>>>()
    })?;
    assert_eq!(results[3].as_slice::<f64>()?, [18.0, 45.0]);
    results[1].as_mut_slice::<f64>()?[0] += 1.0;
    let (earlier, later) = results.split_at_mut(2);
    Function::compile("x + y")?.update(&[&earlier[1]], &mut [&mut later[0]])?;
    assert_eq!(later[0].as_slice::<f64>()?, [19.0, 45.0]);
    Ok(())
}

#[test]
fn costs_and_shapes_need_no_call() -> Result<()> {
    let (a, v) = (View::strided(&[0.0_f32; 499], 0, &[250, 250], &[1, 1])?, View::new(&[0.0_f32; 250], &[250])?);
    let text = "A @ A @ v";
    assert_eq!(Function::compile(text)?.describe_outputs(&[&a, &v])?, [(DType::F32, vec![250])]);
    let costs = Function::compile(text)?.explain(&[&a, &v])?;
    assert_eq!(costs.flops, costs.steps.iter().map(|step| step.flops).sum::<f64>());
    assert!(costs.flops > 0.0 && costs.flops < costs.dense_flops / 50.0);
    assert!(Options::new().strict(true).compile(text)?.explain(&[&a, &v])?.flops > 50.0 * costs.flops);
    Ok(())
}
