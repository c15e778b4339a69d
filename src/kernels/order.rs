//! Sorts along the last axis of packed arrays of a working type. NaN is above every number, and ties keep their order.

use std::iter::repeat_n;

use bytemuck::Pod;
use multiversion::multiversion;

use super::lines::{for_each_line, line_length};
use super::number::{Number, with_number};
use super::radix::{FEWEST_FOR_RADIX, radix_sort};
use super::sparse::list_of;
use super::{View, ViewMut};
use crate::error::Result;

/// The time to sort one element, as the bytes that could be copied meanwhile.
const COST: usize = 64;

/// A number whose order is that of an unsigned integer of the same width.
trait Ordered: Number {
    type Key: Pod + Ord + Into<u64>;

    fn key(self, is_ascending: bool) -> Self::Key;
    fn from_key(key: Self::Key, is_ascending: bool) -> Self;
}

macro_rules! ordered {
    ($($type:ident: $key:ident, $signed:ident;)+) => {$(
        impl Ordered for $type {
            type Key = $key;

            fn key(self, is_ascending: bool) -> $key {
                let bits: $key = bytemuck::cast(if Number::is_nan(self) { Number::abs(self) } else { self });
                let negative = (bits.cast_signed() >> ($key::BITS - 1)).cast_unsigned();
                bits ^ flips!($type, $key, $signed, negative, is_ascending)
            }

            fn from_key(key: $key, is_ascending: bool) -> Self {
                let ascending = if is_ascending { key } else { !key };
                let negative = (!ascending.cast_signed() >> ($key::BITS - 1)).cast_unsigned();
                bytemuck::cast(key ^ flips!($type, $key, $signed, negative, is_ascending))
            }
        }
    )+};
}

/// The bits in which a number and its key differ: any sign bit, all bits of a negative float, and all again to descend.
macro_rules! flips {
    ($type:ident, $key:ident, $signed:ident, $negative:expr, $is_ascending:expr) => {{
        let sign = if $type::SCALAR.is_signed() { $signed::MIN.cast_unsigned() } else { 0 };
        let flips = if $type::SCALAR.is_float() { $negative | sign } else { sign };
        if $is_ascending { flips } else { !flips }
    }};
}

ordered! {
    f32: u32, i32;
    f64: u64, i64;
    i32: u32, i32;
    i64: u64, i64;
    u64: u64, i64;
}

/// `T`'s order must go by `key` first, and items of one key must already be in order.
fn sort_items<T: Copy + Ord>(items: &mut [T], spare: &mut [T], key: impl Fn(&T) -> u64) {
    if items.len() < FEWEST_FOR_RADIX { items.sort_unstable() } else { radix_sort(items, spare, key) }
}

fn sort_keys<K: Pod + Ord + Into<u64>>(keys: &mut [K], spare: &mut [K]) {
    #[cfg(target_arch = "x86_64")]
    if size_of::<K>() == size_of::<u32>() && super::network::try_sort(bytemuck::cast_slice_mut(keys)) {
        return;
    }
    sort_items(keys, spare, |key| (*key).into());
}

pub fn sort(input: &View, out: &ViewMut, is_ascending: bool) -> Result<()> {
    fn of<T: Ordered>(input: &View, out: &ViewMut, is_ascending: bool) -> Result<()> {
        for_each_line(input, out, COST, || {
            let mut keys = list_of(repeat_n(T::ZERO.key(true), line_length(input)))?;
            Ok(move |_, line: &[T], sorted: &mut [T]| sort_line(line, &mut keys, sorted, is_ascending))
        })
    }
    with_number!(input.scalar(), T => of::<T>(input, out, is_ascending))
}

#[multiversion(targets("x86_64+avx2"))]
fn sort_line<T: Ordered>(line: &[T], keys: &mut [T::Key], sorted: &mut [T], is_ascending: bool) {
    for (key, element) in keys.iter_mut().zip(line) {
        *key = element.key(is_ascending);
    }
    sort_keys(keys, bytemuck::cast_slice_mut(sorted));
    for (element, key) in sorted.iter_mut().zip(&*keys) {
        *element = T::from_key(*key, is_ascending);
    }
}

/// Fills each int64 line of `out` with the positions of the elements that sort first. It may be shorter than the input.
pub fn first_positions(input: &View, out: &ViewMut, is_ascending: bool) -> Result<()> {
    fn of<T: Ordered>(input: &View, out: &ViewMut, is_ascending: bool) -> Result<()> {
        let (len, wanted) = (line_length(input), line_length(out));
        // -0 and every NaN get the keys of their equals.
        let key = move |x: T| if x.is_nan() { T::from_f64(f64::NAN) } else { x.add(T::ZERO) }.key(is_ascending);
        for_each_line(input, out, COST, || {
            let blank = (T::ZERO.key(true), 0);
            let mut items = list_of(repeat_n(blank, len.min(2 * wanted + FEWEST_FOR_RADIX)))?;
            let mut spare = list_of(repeat_n(blank, wanted))?;
            Ok(move |_, line: &[T], positions: &mut [i64]| {
                let numbered = line.iter().zip(0..).map(|(element, position)| (key(*element), position));
                if wanted < len {
                    keep_least(numbered, &mut items, wanted);
                    items[..wanted].sort_unstable();
                } else {
                    items.iter_mut().zip(numbered).for_each(|(item, numbered)| *item = numbered);
                    sort_items(&mut items, &mut spare, |item| item.0.into());
                }
                positions.iter_mut().zip(&items).for_each(|(position, item)| *position = item.1);
            })
        })
    }
    with_number!(input.scalar(), T => of::<T>(input, out, is_ascending))
}

/// Leaves the `wanted` least items at the start of `room`, which has space for more than that many.
fn keep_least<T: Copy + Ord>(items: impl Iterator<Item = T>, room: &mut [T], wanted: usize) {
    let (mut filled, mut bound) = (0, None);
    for item in items {
        if bound.is_some_and(|bound| item > bound) {
            continue;
        }
        room[filled] = item;
        filled += 1;
        if filled == room.len() {
            (bound, filled) = (Some(*room.select_nth_unstable(wanted - 1).1), wanted);
        }
    }
    room[..filled].select_nth_unstable(wanted - 1);
}
