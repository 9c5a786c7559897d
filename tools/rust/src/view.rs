//! The caller's memory as tensors. Every element of a view lies in what it borrows.

use std::fmt;
use std::marker::PhantomData;

use crate::sys::{self, DLTensor};
use crate::{Element, Error, Result};

const MAX_RANK: usize = 32;

/// Where a view's elements are. It is stored in place, so that making a view allocates nothing.
#[derive(Clone, Copy)]
struct Layout<T> {
    /// Element (0, ..., 0).
    origin: *mut T,
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
}

impl<T: Element> Layout<T> {
    fn unchecked(origin: *mut T, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let rank = shape.len();
        if rank > MAX_RANK {
            return Err(Error::invalid(format!("a view of rank {rank} is over the limit of {MAX_RANK}")));
        }
        if strides.len() != rank {
            return Err(Error::invalid(format!("strides {strides:?} do not fit shape {shape:?}")));
        }
        let mut layout = Self { origin, rank, shape: [0; MAX_RANK], strides: [0; MAX_RANK] };
        layout.shape[..rank].copy_from_slice(shape);
        layout.strides[..rank].copy_from_slice(strides);
        Ok(layout)
    }

    fn row_major(first: *mut T, length: usize, shape: &[usize]) -> Result<Self> {
        if shape.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent)) != length {
            return Err(Error::invalid(format!("a slice of {length} elements does not have shape {shape:?}")));
        }
        let mut layout = Self::unchecked(first, shape, &[0; MAX_RANK][..shape.len().min(MAX_RANK)])?;
        let mut stride = 1_isize;
        for axis in (0..shape.len()).rev() {
            layout.strides[axis] = stride;
            stride = stride.wrapping_mul(shape[axis].max(1) as isize); // Only a view with no elements can wrap.
        }
        Ok(layout)
    }

    fn within(first: *mut T, length: usize, offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let layout = Self::unchecked(first.wrapping_add(offset), shape, strides)?;
        let (mut lowest, mut highest) = (offset as i128, offset as i128);
        for (&extent, &stride) in shape.iter().zip(strides) {
            let end = if stride < 0 { &mut lowest } else { &mut highest };
            *end = end.saturating_add((extent as i128 - 1) * stride as i128);
        }
        if !shape.contains(&0) && (lowest < 0 || highest >= length as i128) {
            return Err(Error::invalid(format!(
                "a view of shape {shape:?} with strides {strides:?} at offset {offset} reaches elements {lowest} to \
                 {highest}, but its slice has {length}"
            )));
        }
        Ok(layout)
    }

    fn transposed(mut self) -> Self {
        if self.rank >= 2 {
            self.shape.swap(self.rank - 2, self.rank - 1);
            self.strides.swap(self.rank - 2, self.rank - 1);
        }
        self
    }

    fn dlpack(&self) -> DLTensor {
        DLTensor {
            data: self.origin.cast(),
            device: sys::CPU,
            ndim: self.rank as i32,
            dtype: T::DTYPE.to_dlpack(),
            shape: self.shape.as_ptr(),
            strides: self.strides.as_ptr(),
            byte_offset: 0,
        }
    }
}

/// A shared slice, read as a tensor. Strides count elements, and may be negative or zero.
///
/// ```
/// use tensorc::View;
///
/// let numbers = [1, 2, 3, 4, 5, 6];
/// let rows = View::new(&numbers, &[2, 3])?;
/// assert_eq!(rows.transposed().strides(), [1, 3]);
/// assert!(View::strided(&numbers, 5, &[3], &[-2]).is_ok()); // 6, 4, 2
/// assert!(View::strided(&numbers, 5, &[4], &[-2]).is_err());
/// # Ok::<(), tensorc::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    layout: Layout<T>,
    borrow: PhantomData<&'a [T]>,
}

/// An exclusive slice, as a tensor that a call can write. A call refuses one whose elements overlap each other.
///
/// So no output can alias an input by accident. [`Function::update`](crate::Function::update) works in place.
///
/// ```compile_fail,E0502
/// # use tensorc::{View, ViewMut};
/// let mut numbers = [1.0, 2.0, 3.0, 4.0];
/// let a = View::new(&numbers, &[2, 2]).unwrap();
/// tensorc::tril(&a, 0, &mut ViewMut::new(&mut numbers, &[2, 2]).unwrap());
/// ```
pub struct ViewMut<'a, T> {
    layout: Layout<T>,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T: Element> View<'a, T> {
    fn of(layout: Layout<T>) -> Self {
        Self { layout, borrow: PhantomData }
    }

    /// All of `data`, in row-major order.
    pub fn new(data: &'a [T], shape: &[usize]) -> Result<Self> {
        Layout::row_major(data.as_ptr() as *mut T, data.len(), shape).map(Self::of)
    }

    /// Element (0, ..., 0) is `data[offset]`. It fails if any element would lie outside `data`.
    pub fn strided(data: &'a [T], offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Layout::within(data.as_ptr() as *mut T, data.len(), offset, shape, strides).map(Self::of)
    }

    /// For another library's array, which need not own the gaps between its elements. `origin` is element (0, ..., 0).
    ///
    /// # Safety
    /// All elements are valid and in one allocation, and nothing writes them during `'a`.
    pub unsafe fn from_raw_parts(origin: *const T, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Layout::unchecked(origin as *mut T, shape, strides).map(Self::of)
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    fn of(layout: Layout<T>) -> Self {
        Self { layout, borrow: PhantomData }
    }

    /// All of `data`, in row-major order.
    pub fn new(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Layout::row_major(data.as_mut_ptr(), data.len(), shape).map(Self::of)
    }

    /// Element (0, ..., 0) is `data[offset]`. It fails if any element would lie outside `data`.
    pub fn strided(data: &'a mut [T], offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Layout::within(data.as_mut_ptr(), data.len(), offset, shape, strides).map(Self::of)
    }

    /// As [`View::from_raw_parts`].
    ///
    /// # Safety
    /// All elements are valid and in one allocation, and nothing else reads or writes them during `'a`.
    pub unsafe fn from_raw_parts(origin: *mut T, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Layout::unchecked(origin, shape, strides).map(Self::of)
    }

    /// The same elements, to be read.
    pub fn view(&self) -> View<'_, T> {
        View::of(self.layout)
    }
}

mod sealed {
    use crate::sys::DLTensor;

    pub trait Sealed {
        /// It points into `self`, and to elements that `self` borrows or owns.
        fn dlpack(&self) -> DLTensor;
    }
}
pub(crate) use sealed::Sealed;

/// What a call can read: a view, a [`Tensor`](crate::Tensor), or one element, as a tensor of rank 0.
pub trait Input: Sealed {}

/// What a call can write: a [`ViewMut`] or a [`Tensor`](crate::Tensor).
pub trait Output: Sealed {}

macro_rules! for_both_views {
    ($($view:ident)*) => {$(
        impl<T: Element> $view<'_, T> {
            /// The extent of each axis.
            pub fn shape(&self) -> &[usize] {
                &self.layout.shape[..self.layout.rank]
            }

            /// The stride of each axis, in elements.
            pub fn strides(&self) -> &[isize] {
                &self.layout.strides[..self.layout.rank]
            }

            /// With the last two axes swapped, if it has two. No element moves.
            #[must_use]
            pub fn transposed(self) -> Self {
                Self::of(self.layout.transposed())
            }
        }

        impl<T: Element> Sealed for $view<'_, T> {
            fn dlpack(&self) -> DLTensor {
                self.layout.dlpack()
            }
        }

        impl<T: Element> Input for $view<'_, T> {}

        impl<T: Element> fmt::Debug for $view<'_, T> {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut fields = formatter.debug_struct(stringify!($view));
                fields.field("dtype", &T::DTYPE).field("shape", &self.shape()).field("strides", &self.strides()).finish()
            }
        }

        // SAFETY: A view gives no more access than the slice that it stands for, whose elements are Send and Sync.
        unsafe impl<T: Element> Send for $view<'_, T> {}
        // SAFETY: The same.
        unsafe impl<T: Element> Sync for $view<'_, T> {}
    )*};
}

for_both_views!(View ViewMut);

impl<T: Element> Output for ViewMut<'_, T> {}

impl<T: Element> Sealed for T {
    fn dlpack(&self) -> DLTensor {
        DLTensor {
            data: (self as *const T as *mut T).cast(),
            device: sys::CPU,
            ndim: 0,
            dtype: T::DTYPE.to_dlpack(),
            shape: std::ptr::null(),
            strides: std::ptr::null(),
            byte_offset: 0,
        }
    }
}

impl<T: Element> Input for T {}
