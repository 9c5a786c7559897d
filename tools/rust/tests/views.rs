use tensorc::*;

#[test]
fn a_view_is_made_just_when_all_its_elements_are_in_the_slice() {
    let data = [0_u8; 7];
    let strides = || -4..=4_isize;
    for (offset, rows, columns) in (0..9 * 4 * 4).map(|n| (n / 16, n / 4 % 4, n % 4)) {
        for (down, across) in strides().flat_map(|down| strides().map(move |across| (down, across))) {
            let place = |n: isize| offset + n / columns * down + n % columns * across;
            let fits = (0..rows * columns).all(|n| (0..7).contains(&place(n)));
            let view = View::strided(&data, offset as usize, &[rows as usize, columns as usize], &[down, across]);
            assert_eq!(view.is_ok(), fits, "{offset} {rows} {columns} {down} {across}");
        }
    }
}

#[test]
fn huge_numbers_do_not_wrap_into_range() -> Result<()> {
    let data = [1.0_f32; 4];
    assert!(View::new(&data, &[(1 << 63) + 2, 2]).is_err());
    assert!(View::new(&data[..1], &[1; 33]).is_err());
    assert!(View::strided(&data, 0, &[2, 2], &[1]).is_err());
    assert!(View::strided(&data, usize::MAX, &[2], &[1]).is_err());
    assert!(View::strided(&data, 0, &[5], &[1 << 62]).is_err());
    assert!(View::strided(&data, 0, &[3, 3], &[isize::MIN, isize::MAX]).is_err());
    assert!(View::strided(&data, 0, &[usize::MAX; 8], &[isize::MAX; 8]).is_err());

    let total = Function::compile("sum(A)")?;
    for shape in [[usize::MAX, 1], [1 << 40, 1 << 40]] {
        assert_eq!(total.call(&[&View::strided(&data, 0, &shape, &[0, 0])?]).unwrap_err().kind(), ErrorKind::Invalid);
    }
    let sum_of = |view: View<f32>| -> Result<f32> { Ok(total.call_one(&[&view])?.as_slice()?[0]) };
    assert_eq!(sum_of(View::strided(&data, 1, &[1, 3], &[isize::MIN, 1])?)?, 3.0);
    assert_eq!(sum_of(View::strided(&data, usize::MAX, &[0, 3], &[1, isize::MAX])?)?, 0.0);
    assert_eq!(sum_of(View::new(&[], &[3, 0])?)?, 0.0);
    Ok(())
}

#[test]
fn a_call_writes_a_views_elements_and_no_others() -> Result<()> {
    let copy = Function::compile("A")?;
    let mut data = [0; 8];
    let reversed = View::strided(&[1, 2, 3, 4], 3, &[2, 2], &[-2, -1])?;
    copy.call_into(&[&reversed], &mut [&mut ViewMut::strided(&mut data, 1, &[2, 2], &[2, 4])?])?;
    assert_eq!(data, [0, 4, 0, 2, 0, 3, 0, 1]);
    Function::compile("A.T")?.update(&[], &mut [&mut ViewMut::strided(&mut data, 1, &[2, 2], &[2, 4])?])?;
    assert_eq!(data, [0, 4, 0, 3, 0, 2, 0, 1]);
    Ok(())
}

#[test]
fn an_output_that_does_not_fit_is_refused_and_left_alone() -> Result<()> {
    let (copy, a) = (Function::compile("A")?, View::new(&[1_u8, 2, 3, 4], &[2, 2])?);
    let (mut bytes, mut flags) = ([0_u8; 4], [false; 4]);
    let message = |output: &mut dyn Output| copy.call_into(&[&a], &mut [output]).unwrap_err().to_string();
    assert!(message(&mut ViewMut::strided(&mut bytes, 0, &[2, 2], &[1, 1])?).contains("overlaps itself"));
    assert!(message(&mut ViewMut::new(&mut bytes[..2], &[2])?).contains("the program gives u8[2,2]"));
    assert!(message(&mut ViewMut::new(&mut flags, &[2, 2])?).contains("output 0 is bool[2,2]"));
    assert_eq!((bytes, flags), ([0; 4], [false; 4]));
    Ok(())
}

#[test]
fn each_element_type_is_the_librarys() -> Result<()> {
    fn one<T: Element>(name: &str) -> Result<T> {
        let result = Function::compile(&format!("astype(x, {name})"))?.call_one(&[&3])?;
        Ok(result.as_slice()?[0])
    }
    assert!(one::<bool>("bool")?);
    assert_eq!((one("i8")?, one("i16")?, one("i32")?, one("i64")?), (3_i8, 3_i16, 3_i32, 3_i64));
    assert_eq!((one("u8")?, one("u16")?, one("u32")?, one("u64")?), (3_u8, 3_u16, 3_u32, 3_u64));
    assert_eq!((one("f16")?, one("bf16")?, one("f32")?, one("f64")?), (F16(0x4200), Bf16(0x4040), 3_f32, 3_f64));
    assert_eq!((one("c64")?, one("c128")?), (Complex { re: 3_f32, im: 0.0 }, Complex { re: 3_f64, im: 0.0 }));
    Ok(())
}
