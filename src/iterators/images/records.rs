//! The records of one part of a data set, in the order of the files or shuffled.

use std::ops::Range;

use crate::error::{Result, ensure, error};
use crate::io::records::{RecordBuffer, RecordReader, first_start, list_starts};
use crate::io::{FileName, Source, try_push};
use crate::kernels::SplitMix64;
use crate::ops::parameters::parameters;

parameters! {
    struct Selection {
        /// The RecordIO file, a directory of such files, or several of either with `;` between them.
        path_imgrec: FileName,
        /// The file's index. Without it, shuffling first reads the header of every record.
        path_imgidx: FileName = "",
        /// The number of parts into which the data set is divided: by its records with an index, or else by its bytes.
        num_parts: i64 = "1",
        /// The part to read.
        part_index: i64 = "0",
        /// Whether each epoch has another random order.
        shuffle: bool = "0",
        /// The seed of all that is random.
        seed: i64 = "0",
    }
}

/// Where a record starts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The file's index among those of the data set.
    pub file: usize,
    pub offset: u64,
}

enum Order {
    /// The records in a range of bytes of each file, one after another.
    Sequential { ranges: Vec<Range<u64>>, next: Place },
    /// The records of a list, which may be shuffled.
    Listed { places: Vec<Place>, next: usize },
}

pub struct Records {
    files: Vec<Source<'static>>,
    readers: Vec<RecordReader<'static>>,
    buffer: RecordBuffer,
    order: Order,
    /// The generator for the next shuffle, or `None` without shuffling.
    random: Option<SplitMix64>,
}

/// One of `parts` ranges of equal steps that cover `0..total`. The last ones may be shorter, or empty.
fn part_of(total: u64, part: u64, parts: u64, alignment: u64) -> Range<u64> {
    let step = total.div_ceil(parts).next_multiple_of(alignment);
    step.saturating_mul(part).min(total)..step.saturating_mul(part + 1).min(total)
}

fn read_index(name: &FileName) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    name.for_each_line(|words| {
        let offset = words.last().filter(|_| words.len() > 1).and_then(|word| word.parse().ok());
        let offset = offset.ok_or_else(|| error!(Format, "expected a key and an offset, as an .idx file has"))?;
        try_push(&mut places, Place { file: 0, offset })
    })?;
    places.sort_unstable();
    Ok(places)
}

/// For each file, the range of the records that start in a part of all the files' bytes.
fn ranges(files: &[Source], part: u64, parts: u64) -> Result<Vec<Range<u64>>> {
    let (wanted, mut before) = (part_of(files.iter().map(|file| file.length).sum(), part, parts, 4), 0);
    let range = |file: &Source| {
        let [start, end] = [wanted.start, wanted.end].map(|offset| offset.saturating_sub(before).min(file.length));
        before += file.length;
        Ok(first_start(file, start)?..first_start(file, end)?)
    };
    files.iter().map(range).collect()
}

impl Records {
    pub fn open(selection: &Selection) -> Result<Self> {
        let Selection { num_parts, part_index, .. } = *selection;
        ensure!(
            (0..num_parts).contains(&part_index),
            Value,
            "part_index is {part_index}, but num_parts is {num_parts}"
        );
        let (files, part, parts) = (selection.path_imgrec.open_all()?, part_index as u64, num_parts as u64);
        let order = if selection.path_imgidx.is_given() {
            ensure!(
                files.len() == 1,
                Value,
                "path_imgidx is the index of one file, but path_imgrec has {}",
                files.len()
            );
            let all = read_index(&selection.path_imgidx)?;
            let Range { start, end } = part_of(all.len() as u64, part, parts, 1);
            Order::Listed { places: all[start as usize..end as usize].into(), next: 0 }
        } else if selection.shuffle {
            let mut places = Vec::new();
            for (file, range) in ranges(&files, part, parts)?.into_iter().enumerate() {
                places.extend(list_starts(&files[file], range)?.into_iter().map(|offset| Place { file, offset }));
            }
            Order::Listed { places, next: 0 }
        } else {
            Order::Sequential { ranges: ranges(&files, part, parts)?, next: Place::default() }
        };
        let readers = files.iter().cloned().map(RecordReader::new).collect();
        let random = selection.shuffle.then_some(SplitMix64(selection.seed as u64));
        let mut records = Self { files, readers, buffer: RecordBuffer::default(), order, random };
        records.restart();
        Ok(records)
    }

    pub fn restart(&mut self) {
        match &mut self.order {
            Order::Sequential { ranges, next } => *next = Place { file: 0, offset: ranges[0].start },
            Order::Listed { places, next } => {
                *next = 0;
                let Some(random) = &mut self.random else { return };
                (0..places.len()).for_each(|last| places.swap(last, random.below(last, last as u128 + 1) as usize));
                *random = SplitMix64(random.bits(2 * places.len()));
            }
        }
    }

    /// The next record's place and bytes.
    pub fn next(&mut self) -> Result<Option<(Place, &[u8])>> {
        let place = match &mut self.order {
            Order::Listed { places, next } => places.get(*next).copied().inspect(|_| *next += 1),
            Order::Sequential { ranges, next } => {
                while next.offset >= ranges[next.file].end && next.file + 1 < ranges.len() {
                    *next = Place { file: next.file + 1, offset: ranges[next.file + 1].start };
                }
                Some(*next).filter(|place| place.offset < ranges[place.file].end)
            }
        };
        let Some(place @ Place { file, offset }) = place else { return Ok(None) };
        let record = self.readers[file].read_at(offset, &mut self.buffer)?;
        if let Order::Sequential { next, .. } = &mut self.order {
            next.offset = record.end;
        }
        let ended =
            || error!(Format, "{}: it ends at offset {offset}, where a record should be", self.files[file].name());
        Ok(Some((place, record.bytes.ok_or_else(ended)?)))
    }

    pub fn name(&self, file: usize) -> &str {
        self.files[file].name()
    }
}
