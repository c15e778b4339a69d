//! Strided memory that a kernel may read or write.

use std::marker::PhantomData;
use std::ops::Deref;

use bytemuck::Pod;

use super::number::Number;
use crate::dtype::Scalar;
use crate::layout::Layout;

/// Readable elements, which may be unaligned.
#[derive(Clone, Copy)]
pub struct View<'a> {
    data: *mut u8,
    scalar: Scalar,
    layout: &'a Layout,
}

// SAFETY: a view is a shared borrow of plain data.
unsafe impl Send for View<'_> {}
// SAFETY: as above.
unsafe impl Sync for View<'_> {}

impl<'a> View<'a> {
    /// # Safety
    ///
    /// With `data` as the first, every element of `layout` must be readable for `'a`. Meanwhile it may be written
    /// only through a [`ViewMut`] of the very same elements in the same order, for work in place.
    pub unsafe fn new(data: *const u8, scalar: Scalar, layout: &'a Layout) -> Self {
        Self { data: data.cast_mut(), scalar, layout }
    }

    /// Views `elements` as an array of the contiguous `layout`.
    pub fn from_slice<T: Pod>(elements: &'a [T], scalar: Scalar, layout: &'a Layout) -> Self {
        assert_fills(elements, scalar, layout);
        Self { data: elements.as_ptr().cast_mut().cast(), scalar, layout }
    }

    /// The address of the first element.
    pub fn data(&self) -> *const u8 {
        self.data
    }

    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// The address of the elements, which must be a contiguous and aligned array of `T`. It is never NULL.
    pub(super) fn packed<T: Number>(&self) -> *mut T {
        let data = if self.layout.is_empty() { std::ptr::dangling_mut() } else { self.data.cast::<T>() };
        assert!(self.scalar == T::SCALAR && self.layout.is_contiguous() && data.is_aligned());
        data
    }

    /// The elements, which must be [`Self::packed`], and must not be the output of a kernel that works in place.
    pub(super) fn as_slice<T: Number>(&self) -> &'a [T] {
        // SAFETY: the elements are readable for `'a`, and nothing writes them meanwhile.
        unsafe { std::slice::from_raw_parts(self.packed(), self.layout.size()) }
    }
}

/// Writable elements, which may be unaligned but do not overlap each other.
pub struct ViewMut<'a>(View<'a>, PhantomData<&'a mut [u8]>);

impl<'a> ViewMut<'a> {
    /// # Safety
    ///
    /// With `data` as the first, the elements of `layout` must be distinct and writable for `'a`. Meanwhile they may
    /// be read only through a [`View`] of the very same elements in the same order, for work in place.
    pub unsafe fn new(data: *mut u8, scalar: Scalar, layout: &'a Layout) -> Self {
        Self(View { data, scalar, layout }, PhantomData)
    }

    /// Views `elements` as an array of the contiguous `layout`.
    pub fn from_slice<T: Pod>(elements: &'a mut [T], scalar: Scalar, layout: &'a Layout) -> Self {
        assert_fills(elements, scalar, layout);
        Self(View { data: elements.as_mut_ptr().cast(), scalar, layout }, PhantomData)
    }

    pub fn data_mut(&self) -> *mut u8 {
        self.0.data
    }
}

impl<'a> Deref for ViewMut<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.0
    }
}

fn assert_fills<T>(elements: &[T], scalar: Scalar, layout: &Layout) {
    assert!(layout.is_contiguous() && layout.size().checked_mul(scalar.size()) == Some(size_of_val(elements)));
}
