use std::ffi::c_void;
use std::{fmt, mem, slice};

use crate::sys::{self, DLManagedTensorVersioned, DLTensor};
use crate::view::Sealed;
use crate::{DType, Element, Error, Input, Output, Result, View};

/// A row-major result, in memory from tensorc's pool.
pub struct Tensor {
    managed: *mut DLManagedTensorVersioned,
    dtype: DType,
}

// SAFETY: It alone owns its elements, and its deleter may run on any thread.
unsafe impl Send for Tensor {}
// SAFETY: A shared reference only reads.
unsafe impl Sync for Tensor {}

impl Tensor {
    /// # Safety
    /// `managed` is a result on the CPU that has this type. Nothing else will use or delete it.
    pub(crate) unsafe fn own(managed: *mut DLManagedTensorVersioned, dtype: DType) -> Self {
        Self { managed, dtype }
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        let tensor = self.dlpack();
        // SAFETY: The managed tensor owns its shape.
        unsafe { sys::array(tensor.shape, tensor.ndim as usize) }
    }

    /// The elements in row-major order. It fails if they are not `T`s.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        if T::DTYPE != self.dtype {
            return Err(Error::invalid(format!("the tensor holds {:?}, not {:?}", self.dtype, T::DTYPE)));
        }
        let count = self.shape().iter().fold(1_usize, |count, &extent| count.saturating_mul(extent));
        // SAFETY: The call has written this many aligned elements of that type, with no gaps.
        Ok(unsafe { sys::array(self.dlpack().data.cast(), count) })
    }

    /// The same, to be changed.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        match self.as_slice::<T>()?.len() {
            0 => Ok(&mut []),
            // SAFETY: As above, and it alone owns them.
            count => Ok(unsafe { slice::from_raw_parts_mut(self.dlpack().data.cast(), count) }),
        }
    }

    /// The elements with their shape.
    pub fn view<T: Element>(&self) -> Result<View<'_, T>> {
        View::new(self.as_slice()?, self.shape())
    }

    /// Gives it up as a `DLManagedTensorVersioned*`. Whoever takes that must call its deleter.
    pub fn into_dlpack(self) -> *mut c_void {
        mem::ManuallyDrop::new(self).managed.cast()
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: This is its only owner.
        unsafe { ((*self.managed).deleter)(self.managed) }
    }
}

impl Sealed for Tensor {
    fn dlpack(&self) -> DLTensor {
        // SAFETY: It is not deleted until `self` is dropped.
        unsafe { (*self.managed).dl_tensor }
    }
}

impl Input for Tensor {}
impl Output for Tensor {}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tensor").field("dtype", &self.dtype).field("shape", &self.shape()).finish()
    }
}
