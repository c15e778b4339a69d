//! `ImageRecordIter`: reads a batch's records in order, and then decodes them on all threads.

mod geometry;
mod mean_image;
mod records;
mod values;

use std::collections::HashMap;

use bytemuck::{cast_slice, pod_read_unaligned};
use parking_lot::Mutex;

use super::Samples;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Error, Result, ensure, error};
use crate::io::{FileName, quoted, reserve};
use crate::kernels::{SplitMix64, parallel};
use crate::layout::checked_size;
use crate::ndarray::{Dense, with_bytes};
use crate::ops::Given;
use crate::ops::call::{array_of_bytes, new_array};
use crate::ops::parameters::parameters;
use crate::ops::parse::Parse;
use geometry::{Draws, Geometry};
use records::{Place, Records, Selection};
use values::Values;

parameters! {
    struct Settings {
        selection: Selection,
        /// A list of each image's id and labels, which then take the place of those in the records.
        path_imglist: FileName = "",
        /// The number of labels of each image.
        label_width: i64 = "1",
        geometry: Geometry,
        values: Values,
        /// The seed of the random crops and flips, in place of `seed`.
        seed_aug: Option<i64> = "None",
    }
}

/// MXNet's augmentations that mxbridge lacks, which serve only training, each with the value that turns it off.
const UNSUPPORTED: [(&str, &str); 18] = [
    ("aug_seq", "aug_default"),
    ("brightness", "0"),
    ("contrast", "0"),
    ("saturation", "0"),
    ("pca_noise", "0"),
    ("random_h", "0"),
    ("random_s", "0"),
    ("random_l", "0"),
    ("max_random_contrast", "0"),
    ("max_random_illumination", "0"),
    ("rotate", "-1"),
    ("rotate_list", ""),
    ("max_rotate_angle", "0"),
    ("max_shear_ratio", "0"),
    ("min_random_scale", "1"),
    ("max_random_scale", "1"),
    ("min_img_size", "0"),
    ("max_img_size", "1e10"),
];

/// The bytes of a record's header: its flag, its label and two ids.
const HEADER: usize = 24;

/// Decoding an image takes at least as long as copying so many bytes.
const DECODING_COST: usize = 512 << 10;

pub struct Sample {
    place: Place,
    encoded: Vec<u8>,
    labels: Vec<f32>,
    seed: u64,
}

pub struct Images {
    settings: Settings,
    records: Records,
    /// The labels of `path_imglist`, by id.
    listed_labels: Option<HashMap<u64, Vec<f32>>>,
    /// Empty if there is none.
    mean_image: Vec<f32>,
    /// The number of samples that have been read in all epochs.
    count: usize,
}

fn refuse_unsupported(given: Given) -> Result<()> {
    for &(key, text) in given.0 {
        let Some(&(_, off)) = UNSUPPORTED.iter().find(|known| known.0 == key) else { continue };
        let number = f64::parse(text.trim());
        let is_off = text.trim() == off
            || number.is_some() && number == f64::parse(off)
            || (key, number) == ("rotate", Some(0.0));
        let advice = "it resizes, pads, crops, mirrors and normalizes";
        ensure!(
            is_off,
            Unsupported,
            "{key} is {}, but mxbridge lacks that augmentation; {advice}",
            quoted(text.as_bytes())
        );
    }
    Ok(())
}

fn read_labels(list: &FileName, width: usize) -> Result<HashMap<u64, Vec<f32>>> {
    let mut labels = HashMap::new();
    list.for_each_line(|words| {
        let numbers = words.get(1..=width).and_then(|words| words.iter().map(|word| word.parse().ok()).collect());
        let (id, numbers) =
            words[0].parse().ok().zip(numbers).ok_or_else(|| error!(Format, "expected an id and {width} labels"))?;
        labels.insert(id, numbers);
        Ok(())
    })?;
    Ok(labels)
}

fn floats(shape: &[i64], values: &[f32]) -> Result<Dense> {
    array_of_bytes(shape, Scalar::Float32, cast_slice(values))
}

impl Images {
    pub fn open(given: Given) -> Result<Self> {
        let settings: Settings = given.parse()?;
        let Settings { selection, path_imglist, label_width, geometry, values, .. } = &settings;
        refuse_unsupported(given).and(geometry.check()).and(values.check())?;
        ensure!(*label_width > 0, Value, "label_width is {label_width}, but it must be at least 1");
        let listed_labels =
            path_imglist.is_given().then(|| read_labels(path_imglist, *label_width as usize)).transpose()?;
        let mut images =
            Self { records: Records::open(selection)?, settings, listed_labels, mean_image: Vec::new(), count: 0 };
        images.load_mean_image().map(|()| images)
    }

    fn about(&self, Place { file, offset }: Place, error: Error) -> Error {
        error.about(format_args!("{}, the record at offset {offset}", self.records.name(file)))
    }

    /// Takes a record's header off, and returns its id and its labels.
    fn unpack(&self, record: &mut Vec<u8>) -> Result<(u64, Vec<f32>)> {
        ensure!(record.len() >= HEADER, Format, "it has {} bytes, which is less than an image's header", record.len());
        let (count, id) = (pod_read_unaligned::<u32>(&record[..4]) as usize, pod_read_unaligned::<u64>(&record[8..16]));
        let end = HEADER + 4 * count;
        ensure!(end < record.len(), Format, "its header announces {count} labels, and no image follows them");
        let own = if count == 0 { &record[4..8] } else { &record[HEADER..end] };
        let labels: Vec<f32> = match &self.listed_labels {
            Some(listed) => listed.get(&id).ok_or_else(|| error!(Key, "path_imglist lacks its id, {id}"))?.clone(),
            None => own.chunks_exact(4).map(pod_read_unaligned).collect(),
        };
        let (found, width) = (labels.len(), self.settings.label_width);
        ensure!(found as i64 == width, Value, "it has {found} labels, but label_width is {width}");
        record.drain(..end);
        Ok((id, labels))
    }

    /// Decodes each sample into its place. The error is that of the first that fails.
    fn decode(&self, samples: &[Sample], batch: &mut [u8], sample_bytes: usize) -> Result<()> {
        let (Settings { geometry, values, .. }, failures) = (&self.settings, Mutex::new(Vec::new()));
        let ((filled, rest), mean_image) = (batch.split_at_mut(samples.len() * sample_bytes), &self.mean_image);
        rest.fill(0);
        parallel::for_each(
            filled.chunks_exact_mut(sample_bytes).zip(samples).enumerate(),
            DECODING_COST,
            |(at, (out, sample))| {
                let mut draws = Draws::new(sample.seed);
                match geometry.sample(&sample.encoded, &mut draws) {
                    Ok(image) => values.write(&image, mean_image, &mut draws, out),
                    Err(error) => failures.lock().push((at, error)),
                }
            },
        );
        let first = failures.into_inner().into_iter().min_by_key(|failure| failure.0);
        first.map_or(Ok(()), |(at, error)| Err(self.about(samples[at].place, error)))
    }
}

impl Samples for Images {
    type Pending = Vec<Sample>;

    fn restart(&mut self) {
        self.records.restart();
    }

    fn read(&mut self, pending: &mut Vec<Sample>) -> Result<Option<u64>> {
        let Some((place, bytes)) = self.records.next()? else { return Ok(None) };
        let mut encoded = Vec::new();
        reserve(&mut encoded, bytes.len()).and(reserve(pending, 1))?;
        encoded.extend_from_slice(bytes);
        let (id, labels) = self.unpack(&mut encoded).map_err(|error| self.about(place, error))?;
        // The shuffle draws from the same seed, so these numbers come from its complement.
        let seed = !self.settings.seed_aug.unwrap_or(self.settings.selection.seed);
        pending.push(Sample { place, encoded, labels, seed: SplitMix64(seed as u64).bits(self.count) });
        self.count += 1;
        Ok(Some(id))
    }

    fn assemble(&mut self, samples: Vec<Sample>, batch_size: i64) -> Result<[Dense; 2]> {
        let (shape, dtype) = (&self.settings.geometry.data_shape[..], self.settings.values.dtype());
        let sample_bytes = checked_size(shape)? * dtype.size();
        let data = new_array(&[&[batch_size], shape].concat(), dtype, Context::CPU, |data| {
            with_bytes(&[], &[data], |_, mut batch| self.decode(&samples, batch[0], sample_bytes))
        })?;
        let labels: Vec<_> = samples.iter().flat_map(|sample| sample.labels.iter().copied()).collect();
        Ok([data, floats(&[batch_size, self.settings.label_width], &labels)?])
    }

    fn name(&self) -> String {
        match self.settings.selection {
            Selection { num_parts: 1, .. } => self.records.name(0).into(),
            Selection { part_index, .. } => format!("part {part_index} of {}", self.records.name(0)),
        }
    }
}
