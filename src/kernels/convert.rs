//! Moves a short run of elements from any stride, alignment and dtype to any other.
//!
//! So every other kernel is written only for packed, aligned elements of a working type.

use std::mem::MaybeUninit;
use std::slice;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use multiversion::multiversion;

use super::number::{Number, with_number, working_type};
use crate::dtype::Scalar;

/// The most elements in a [`Block`]. A kernel's blocks fit in the first-level cache together.
pub const BLOCK: usize = 512;

/// Room for [`BLOCK`] elements of any of MXNet's dtypes.
#[repr(align(64))]
pub struct Block(MaybeUninit<[u64; BLOCK]>);

impl Block {
    pub const fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    pub fn run(&mut self, scalar: Scalar) -> Run {
        Run::packed(self.0.as_mut_ptr().cast(), scalar)
    }

    /// The first `len` elements of `from` as `T`s, which are copied into the block only if they must be.
    ///
    /// # Safety
    ///
    /// The elements must be readable, and stay unchanged while the result lives.
    pub unsafe fn read<T: Number>(&mut self, mut from: Run, len: usize) -> &[T] {
        // SAFETY: the caller's promise, and `convert` checks that the block has room.
        unsafe {
            if !from.is_slice_of(T::SCALAR) {
                let block = self.run(T::SCALAR);
                convert(block, from, len);
                from = block;
            }
            slice::from_raw_parts(from.data.cast(), len)
        }
    }

    /// The first `len` elements of the block, each set to `value`.
    pub fn filled<T: Number>(&mut self, value: T, len: usize) -> &mut [T] {
        // SAFETY: a block has room and alignment for that many of any number, and each is written before the
        // slice is made.
        unsafe {
            let elements = &mut *self.0.as_mut_ptr().cast::<[MaybeUninit<T>; BLOCK]>();
            elements[..len].fill(MaybeUninit::new(value));
            slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), len)
        }
    }
}

/// Evenly spaced elements of one dtype. Their number is passed beside it.
#[derive(Clone, Copy)]
pub struct Run {
    pub data: *mut u8,
    /// In bytes.
    pub stride: isize,
    pub scalar: Scalar,
}

impl Run {
    pub fn packed(data: *mut u8, scalar: Scalar) -> Self {
        Self { data, stride: scalar.size() as isize, scalar }
    }

    /// The run of a slice, which must not be written through it.
    pub fn of<T: Number>(elements: &[T]) -> Self {
        Self::packed(elements.as_ptr().cast_mut().cast(), T::SCALAR)
    }

    pub fn skip(self, count: usize) -> Self {
        Self { data: self.data.wrapping_offset(self.stride * count as isize), ..self }
    }

    /// Whether the elements are of type `scalar`, packed and aligned.
    pub fn is_slice_of(self, scalar: Scalar) -> bool {
        let width = scalar.size();
        self.scalar == scalar && self.stride == width as isize && self.data.addr() & (width - 1) == 0
    }
}

/// Converts `len` elements, at most [`BLOCK`], between two of MXNet's dtypes.
///
/// # Safety
///
/// The elements of `from` must be readable and those of `to` writable. The runs may overlap only by starting
/// together.
pub unsafe fn convert(to: Run, mut from: Run, len: usize) {
    assert!(len <= BLOCK);
    if to.scalar == from.scalar {
        // SAFETY: the caller's promise.
        return unsafe { move_elements(to, from, len) };
    }
    let mut blocks = [Block::new(), Block::new()];
    let [mut spare, mut other] = blocks.each_mut().map(|block| block.run(to.scalar).data);
    let mut next_block = |scalar| {
        std::mem::swap(&mut spare, &mut other);
        Run::packed(spare, scalar)
    };
    // SAFETY: each step reads the caller's run or the block last written, and writes the other block or `to`.
    unsafe {
        if !from.is_slice_of(from.scalar) || from.data == to.data {
            let block = next_block(from.scalar);
            move_elements(block, from, len);
            from = block;
        }
        while from.scalar != to.scalar {
            let scalar = next_type(from.scalar, to.scalar);
            let into = if to.is_slice_of(scalar) { to } else { next_block(scalar) };
            convert_slice(into, from, len);
            from = into;
        }
        if from.data != to.data {
            move_elements(to, from, len);
        }
    }
}

/// The next dtype on the way from `from` to `to`. A conversion passes through the working types of both, so that 40
/// loops serve 156 pairs of dtypes.
fn next_type(from: Scalar, to: Scalar) -> Scalar {
    if from != working_type(from) {
        working_type(from)
    } else if from == working_type(to) || to == Scalar::Bool {
        to
    } else {
        working_type(to)
    }
}

/// # Safety
///
/// Both runs must be slices of `len` elements that do not overlap, and `to` must have the dtype that [`next_type`]
/// gives.
unsafe fn convert_slice(to: Run, from: Run, len: usize) {
    macro_rules! each {
        ($convert:expr) => {
            // SAFETY: the caller's promise; each arm below names the types that it matched.
            unsafe { convert_each(elements_mut(to, len), elements(from, len), $convert) }
        };
    }
    match (from.scalar, to.scalar) {
        // SAFETY: as in `each!`.
        (Scalar::Float16, _) => unsafe {
            elements::<f16>(from, len).convert_to_f32_slice(elements_mut(to, len));
        },
        // SAFETY: as in `each!`.
        (_, Scalar::Float16) => unsafe {
            elements_mut::<f16>(to, len).convert_from_f32_slice(elements(from, len));
        },
        (Scalar::Bfloat16, _) => each!(|bits: u16| u32::from(bits) << 16),
        (_, Scalar::Bfloat16) => each!(bf16::from_f32),
        (Scalar::Bool, _) => each!(|byte: u8| i32::from(byte != 0)),
        (_, Scalar::Bool) => with_number!(from.scalar, T => each!(|x: T| u8::from(x != T::ZERO))),
        (Scalar::Int8, _) => each!(|x: i8| i32::from(x)),
        (Scalar::Uint8, _) => each!(|x: u8| i32::from(x)),
        (Scalar::Int16, _) => each!(|x: i16| i32::from(x)),
        (Scalar::Uint16, _) => each!(|x: u16| i32::from(x)),
        (Scalar::Uint32, _) => each!(|x: u32| i64::from(x)),
        (_, Scalar::Int8 | Scalar::Uint8) => each!(|x: i32| x as u8),
        (_, Scalar::Int16 | Scalar::Uint16) => each!(|x: i32| x as u16),
        (_, Scalar::Uint32) => each!(|x: i64| x as u32),
        _ => with_number!(from.scalar, T => with_number!(to.scalar, U => each!(T::cast::<U>))),
    }
}

/// # Safety
///
/// The run must be a readable slice of `len` values of `T`.
unsafe fn elements<'a, T>(run: Run, len: usize) -> &'a [T] {
    debug_assert_eq!(size_of::<T>(), run.scalar.size());
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(run.data.cast(), len) }
}

/// # Safety
///
/// The run must be a writable slice of `len` values of `T`, which nothing else reaches meanwhile.
unsafe fn elements_mut<'a, T>(run: Run, len: usize) -> &'a mut [T] {
    debug_assert_eq!(size_of::<T>(), run.scalar.size());
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts_mut(run.data.cast(), len) }
}

#[multiversion(targets("x86_64+avx2"))]
fn convert_each<T: Copy, U, F: Fn(T) -> U>(to: &mut [U], from: &[T], convert: F) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = convert(*from);
    }
}

/// Copies any number of elements of one width, whatever their dtype.
///
/// # Safety
///
/// As for [`convert`].
pub unsafe fn move_elements(to: Run, from: Run, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match to.scalar.size() {
            1 => move_as::<u8>(to, from, len),
            2 => move_as::<u16>(to, from, len),
            4 => move_as::<u32>(to, from, len),
            8 => move_as::<u64>(to, from, len),
            _ => move_as::<u128>(to, from, len),
        }
    }
}

/// # Safety
///
/// As for [`convert`], with elements as wide as `T`.
#[multiversion(targets("x86_64+avx2"))]
unsafe fn move_as<T: Copy>(to: Run, from: Run, len: usize) {
    let width = size_of::<T>() as isize;
    // SAFETY: the caller's promise.
    unsafe {
        if to.stride == width && from.stride == width {
            std::ptr::copy(from.data, to.data, len * size_of::<T>());
        } else if to.stride == width && from.stride == 0 && len > 0 {
            let element = from.data.cast::<T>().read_unaligned();
            for i in 0..len {
                to.data.cast::<T>().add(i).write_unaligned(element);
            }
        } else {
            for i in 0..len {
                to.skip(i).data.cast::<T>().write_unaligned(from.skip(i).data.cast::<T>().read_unaligned());
            }
        }
    }
}
