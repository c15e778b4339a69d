//! Which source pixels make each pixel of a resized axis, and their weights. The rules are OpenCV's.
//!
//! They differ from those of Pillow and of Rust's resizing crates, which widen a filter when they shrink an image.

use std::f64::consts::PI;

use crate::error::Result;
use crate::io::zeros;

/// A source pixel's position on the axis, and its weight.
#[derive(Clone, Copy, Default)]
pub struct Tap {
    pub position: u32,
    pub weight: f32,
}

pub struct Taps {
    list: Vec<Tap>,
    /// The number of taps for each pixel of the result.
    count: usize,
}

/// An axis's extents before and after resizing.
#[derive(Clone, Copy)]
pub struct Axis {
    pub from: usize,
    pub to: usize,
}

impl Axis {
    fn zoom(self) -> f64 {
        self.to as f64 / self.from as f64
    }

    /// The width of a new pixel in source pixels. It is rounded twice as in OpenCV, so that the same pixel is nearest.
    fn step(self) -> f64 {
        1.0 / self.zoom()
    }

    /// The source pixel in which a new pixel starts.
    pub fn nearest(self, pixel: usize) -> usize {
        ((pixel as f64 * self.step()) as usize).min(self.from - 1)
    }

    pub fn linear(self) -> Result<Taps> {
        self.filter(2, |distance| 1.0 - distance)
    }

    pub fn cubic(self) -> Result<Taps> {
        const A: f64 = -0.75;
        self.filter(4, |x| match x <= 1.0 {
            true => ((A + 2.0) * x - (A + 3.0)) * x * x + 1.0,
            false => A * (((x - 5.0) * x + 8.0) * x - 4.0),
        })
    }

    pub fn lanczos(self) -> Result<Taps> {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        self.filter(8, |distance| sinc(distance) * sinc(distance / 4.0))
    }

    /// The mean of what a new pixel covers, for an axis that does not grow.
    pub fn area(self) -> Result<Taps> {
        // OpenCV leaves out a source pixel of which so little is covered.
        const SLIVER: f64 = 1e-3;
        let count = self.from.div_ceil(self.to) + usize::from(!self.from.is_multiple_of(self.to));
        self.taps(count, |pixel, tap| {
            let start = (pixel * self.from) as f64 / self.to as f64;
            let (end, position) = (start + self.step(), start.floor() + tap as f64);
            let covered = end.min(position + 1.0) - start.max(position);
            (position.min(end.ceil() - 1.0), if covered > SLIVER { covered / self.step() } else { 0.0 })
        })
    }

    /// What OpenCV takes for the area's mean when either axis grows: at most two source pixels share a new one.
    pub fn area_when_growing(self) -> Result<Taps> {
        self.taps(2, |pixel, tap| {
            let first = (pixel as f64 * self.step()).floor();
            let beyond = ((pixel + 1) as f64 - (first + 1.0) * self.zoom()) as f32;
            let share = f64::from(beyond.max(0.0).fract());
            if tap == 0 { (first, 1.0 - share) } else { (first + 1.0, share) }
        })
    }

    /// The `count` source pixels around a new pixel's center, weighted by their distance from it.
    fn filter(self, count: usize, weight: impl Fn(f64) -> f64) -> Result<Taps> {
        let mut taps = self.taps(count, |pixel, tap| {
            let center = f64::from(((pixel as f64 + 0.5) * self.step() - 0.5) as f32);
            let position = center.floor() + (tap + 1) as f64 - (count / 2) as f64;
            (position, weight((position - center).abs()))
        })?;
        for taps in taps.list.chunks_exact_mut(count) {
            let total: f32 = taps.iter().map(|tap| tap.weight).sum();
            taps.iter_mut().for_each(|tap| tap.weight /= total);
        }
        Ok(taps)
    }

    /// `rule` gives the position and weight for a new pixel and a tap's number. Beyond its ends, the axis repeats them.
    fn taps(self, count: usize, rule: impl Fn(usize, usize) -> (f64, f64)) -> Result<Taps> {
        let mut list = zeros(self.to * count)?;
        for (pixel, taps) in list.chunks_exact_mut(count).enumerate() {
            for (number, tap) in taps.iter_mut().enumerate() {
                let (position, weight) = rule(pixel, number);
                *tap = Tap { position: (position as u32).min(self.from as u32 - 1), weight: weight as f32 };
            }
        }
        Ok(Taps { list, count })
    }
}

impl Taps {
    /// Rounds the weights to the 11 bits that OpenCV keeps of them for 8-bit images.
    pub fn rounded(mut self) -> Self {
        const ONE: f32 = 2048.0;
        self.list.iter_mut().for_each(|tap| tap.weight = (tap.weight * ONE).round_ties_even() / ONE);
        self
    }

    /// The taps of each new pixel in turn.
    pub fn pixels(&self) -> impl Iterator<Item = &[Tap]> {
        self.list.chunks_exact(self.count)
    }
}
