//! MXNet's data iterators, which read a data set a batch at a time: `ImageRecordIter` and `CSVIter`.

mod csv;
mod images;

use crate::error::{Error, Result, ensure};
use crate::io::try_push;
use crate::ndarray::Dense;
use crate::ops::Given;
use crate::ops::parameters::{Field, Parameter, Parameters, parameters};

/// A kind of iterator.
pub struct Creator {
    pub name: &'static str,
    pub about: &'static str,
    describe: fn(&Field, &mut Vec<Parameter>),
    open: fn(Given, Batching) -> Result<Box<dyn Batches>>,
}

pub const CREATORS: [Creator; 2] = [
    Creator {
        name: "CSVIter",
        about: "Reads batches of numbers from CSV files, a sample from each row.",
        describe: csv::Settings::describe,
        open: |given, batching| Ok(Box::new(Epochs::new(csv::Rows::open(given.parse()?)?, batching))),
    },
    Creator {
        name: "ImageRecordIter",
        about: "Reads batches of images from RecordIO files, and resizes, crops, mirrors and normalizes them.",
        describe: images::Settings::describe,
        open: |given, batching| Ok(Box::new(Epochs::new(images::Images::open(given)?, batching))),
    },
];

parameters! {
    struct Batching {
        /// The number of samples in a batch.
        batch_size: i64,
        /// Whether the last batch is filled up with the first samples, and not with zeros.
        round_batch: bool = "1",
    }
}

impl Creator {
    pub fn parameters(&self) -> Vec<Parameter> {
        let mut list = Vec::new();
        (self.describe)(&Field::UNNAMED, &mut list);
        Batching::describe(&Field::UNNAMED, &mut list);
        list
    }

    pub fn open(&self, given: Given) -> Result<Box<dyn Batches>> {
        let batching @ Batching { batch_size, .. } = given.parse()?;
        ensure!(
            (1..=i32::MAX.into()).contains(&batch_size),
            Value,
            "batch_size is {batch_size}, but it must be from 1 to 2^31 - 1"
        );
        (self.open)(given, batching)
    }
}

/// A batch's arrays are new, so they stay as they are when the iterator moves on.
pub struct Batch {
    pub data: Dense,
    pub label: Dense,
    /// Each sample's id, or its row's number.
    pub indices: Vec<u64>,
    /// The number of samples at the end that only fill the batch up.
    pub padding: usize,
}

pub trait Batches: Send {
    /// Starts an epoch.
    fn restart(&mut self);

    /// `None` at the end of the epoch. After an error it fails until it is restarted, so that no sample is skipped.
    fn next(&mut self) -> Result<Option<Batch>>;
}

/// A data set that is read in order.
trait Samples: Send {
    /// The samples that have been read for a batch.
    type Pending: Default;

    fn restart(&mut self);

    /// Adds the next sample, and returns its index. `None` at the end.
    fn read(&mut self, pending: &mut Self::Pending) -> Result<Option<u64>>;

    /// The data and the labels, with zeros after the samples.
    fn assemble(&mut self, pending: Self::Pending, batch_size: i64) -> Result<[Dense; 2]>;

    /// What a message calls the data set.
    fn name(&self) -> String;
}

/// How far the current epoch has come.
enum Progress {
    Fresh,
    Started,
    Ended,
    Failed(Error),
}

/// Divides a data set into batches, and fills up the last one.
struct Epochs<S> {
    samples: S,
    batching: Batching,
    progress: Progress,
}

impl<S: Samples> Epochs<S> {
    fn new(samples: S, batching: Batching) -> Self {
        Self { samples, batching, progress: Progress::Fresh }
    }

    /// Reads until the batch is full or the data set ends, and returns the number of samples that it added.
    fn gather(&mut self, pending: &mut S::Pending, indices: &mut Vec<u64>) -> Result<usize> {
        let before = indices.len();
        while indices.len() < self.batching.batch_size as usize
            && let Some(index) = self.samples.read(pending)?
        {
            try_push(indices, index)?;
        }
        Ok(indices.len() - before)
    }

    fn read_batch(&mut self) -> Result<Option<Batch>> {
        let (mut pending, mut indices, size) = (S::Pending::default(), Vec::new(), self.batching.batch_size as usize);
        let count = self.gather(&mut pending, &mut indices)?;
        ensure!(
            count > 0 || !matches!(self.progress, Progress::Fresh),
            Format,
            "{} has no samples",
            self.samples.name()
        );
        self.progress = if count < size { Progress::Ended } else { Progress::Started };
        if count == 0 {
            return Ok(None);
        }
        while self.batching.round_batch && indices.len() < size {
            self.samples.restart();
            ensure!(self.gather(&mut pending, &mut indices)? > 0, Format, "{} has shrunk", self.samples.name());
        }
        let [data, mut label] = self.samples.assemble(pending, self.batching.batch_size)?;
        if let [size, 1] = *label.shape() {
            label = label.reshape(&[size])?;
        }
        indices.resize(size, 0);
        Ok(Some(Batch { data, label, indices, padding: size - count }))
    }
}

impl<S: Samples> Batches for Epochs<S> {
    fn restart(&mut self) {
        self.samples.restart();
        self.progress = Progress::Fresh;
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        match &self.progress {
            Progress::Ended => Ok(None),
            Progress::Failed(error) => Err(error.clone()),
            _ => self.read_batch().inspect_err(|error| self.progress = Progress::Failed(error.clone())),
        }
    }
}
