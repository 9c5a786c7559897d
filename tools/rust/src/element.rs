//! The types that tensors hold.

use crate::sys::DLDataType;
use crate::{Error, ErrorKind, Result};

/// A complex number, laid out as C's and `num_complex`'s are.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Complex<T> {
    /// The real part.
    pub re: T,
    /// The imaginary part.
    pub im: T,
}

/// The bits of an IEEE 754 number of 16 bits.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct F16(pub u16);

/// The bits of a bfloat16, which are the upper half of an `f32`'s.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bf16(pub u16);

/// A type that a tensor can hold. Its default value is zero.
///
/// # Safety
/// It has the size, the alignment and the valid bit patterns of the type that this crate gives `DTYPE`, and nothing
/// can change it through a shared reference.
pub unsafe trait Element: Copy + Default + PartialEq + Send + Sync + 'static {
    /// What tensorc calls it.
    const DTYPE: DType;
}

macro_rules! dtypes {
    ($($name:ident: $rust:ty = $code:literal,)*) => {
        /// The type of a tensor's elements, as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("That of `", stringify!($rust), "`.")] $name,)*
        }

        impl DType {
            const ALL: &'static [Self] = &[$(Self::$name),*];

            pub(crate) fn to_dlpack(self) -> DLDataType {
                match self {
                    $(Self::$name => DLDataType { code: $code, bits: 8 * std::mem::size_of::<$rust>() as u8, lanes: 1 },)*
                }
            }
        }

        $(
            // SAFETY: This is the type that defines the layout.
            unsafe impl Element for $rust {
                const DTYPE: DType = DType::$name;
            }
        )*
    };
}

// With DLPack's code for each.
dtypes! {
    Bool: bool = 6,
    I8: i8 = 0,
    I16: i16 = 0,
    I32: i32 = 0,
    I64: i64 = 0,
    U8: u8 = 1,
    U16: u16 = 1,
    U32: u32 = 1,
    U64: u64 = 1,
    F16: F16 = 2,
    Bf16: Bf16 = 4,
    F32: f32 = 2,
    F64: f64 = 2,
    C64: Complex<f32> = 5,
    C128: Complex<f64> = 5,
}

impl DType {
    pub(crate) fn from_dlpack(given: DLDataType) -> Result<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.to_dlpack() == given).ok_or_else(|| {
            let message = format!("this crate has no type with DLPack's code {} and {} bits", given.code, given.bits);
            Error::new(ErrorKind::Unavailable, message)
        })
    }
}
