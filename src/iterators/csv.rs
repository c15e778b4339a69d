//! `CSVIter`: a sample from each row of one file, and its label from the same row of another.

use std::io::{BufReader, Read};
use std::mem::replace;
use std::path::Path;

use csv::{ByteRecord, Reader, ReaderBuilder, Trim};

use super::Samples;
use crate::dtype::Scalar;
use crate::error::{Result, bail, ensure, error};
use crate::io::{FileName, Source, Stream, quoted, reserve};
use crate::layout::{Dims, Tuple, checked_size};
use crate::ndarray::Dense;
use crate::ops::call::array_of_bytes;
use crate::ops::parameters::parameters;

parameters! {
    struct Settings {
        /// The file of the data, or a directory of such files. It has no header.
        data_csv: FileName,
        /// The shape of one sample.
        data_shape: Dims,
        /// The file of the labels. Without it, each label is 0.
        label_csv: FileName = "NULL",
        /// The shape of one label.
        label_shape: Dims = "(1,)",
        /// The dtype of both: float32, float64, int32 or int64.
        dtype: Option<Scalar> = "None",
    }
}

/// The files of the data or of the labels, which are read as one list of rows.
struct CsvFiles {
    files: Vec<Source<'static>>,
    /// The position of the file that is being read.
    current: usize,
    reader: Reader<Stream<'static>>,
    record: ByteRecord,
    shape: Dims,
    width: usize,
}

fn reader(file: &Source<'static>) -> Reader<Stream<'static>> {
    ReaderBuilder::new().has_headers(false).flexible(true).trim(Trim::All).from_reader(file.stream(0))
}

/// Appends a number's bytes, unless the dtype cannot hold it.
fn push_number(bytes: &mut Vec<u8>, text: &str, dtype: Scalar) -> Option<()> {
    // Programs write whole numbers as 3.0 or 3e+00 too.
    let as_float = || text.parse::<f64>().ok().filter(|it| it.fract() == 0.0 && it.abs() < 2_f64.powi(53));
    let integer = || text.parse::<i64>().ok().or_else(|| Some(as_float()? as i64));
    match dtype {
        Scalar::Float64 => bytes.extend(text.parse::<f64>().ok()?.to_ne_bytes()),
        Scalar::Int32 => bytes.extend(i32::try_from(integer()?).ok()?.to_ne_bytes()),
        Scalar::Int64 => bytes.extend(integer()?.to_ne_bytes()),
        _ => bytes.extend(text.parse::<f32>().ok()?.to_ne_bytes()),
    }
    Some(())
}

impl CsvFiles {
    fn open(name: &FileName, shape: Dims) -> Result<Self> {
        let files = name.open_all()?;
        files.iter().try_for_each(|file| file.check_is_text().map_err(|error| error.about(file.name())))?;
        let width = checked_size(&shape)?;
        ensure!(width > 0, Value, "a sample of shape {} has no elements", Tuple(&shape));
        Ok(Self { reader: reader(&files[0]), files, current: 0, record: ByteRecord::new(), shape, width })
    }

    fn go_to(&mut self, file: usize) {
        (self.current, self.reader) = (file, reader(&self.files[file]));
    }

    fn name(&self) -> &str {
        self.files[self.current].name()
    }

    /// Appends the next row that is not blank, and returns whether there is one.
    fn read(&mut self, bytes: &mut Vec<u8>, dtype: Scalar) -> Result<bool> {
        loop {
            let has_row = self.reader.read_byte_record(&mut self.record);
            if has_row.map_err(|error| error!(System, "{}: {error}", self.name()))? {
                if self.record.iter().any(|field| !field.is_empty()) {
                    break;
                }
            } else if self.current + 1 < self.files.len() {
                self.go_to(self.current + 1);
            } else {
                return Ok(false);
            }
        }
        self.parse(bytes, dtype).map_err(|error| error.about(format_args!("{}, line {}", self.name(), self.line())))?;
        Ok(true)
    }

    /// The line on which the last row ended. The reader's own count leaves out blank lines, and ends that are only a CR.
    fn line(&self) -> usize {
        let before = self.files[self.current].stream(0).take(self.reader.position().byte().saturating_sub(1));
        let (mut last, bytes) = (0, BufReader::new(before).bytes().map_while(|byte| byte.ok()));
        1 + bytes.filter(|&byte| (replace(&mut last, byte) != b'\r' && byte == b'\n') || byte == b'\r').count()
    }

    fn parse(&self, bytes: &mut Vec<u8>, dtype: Scalar) -> Result<()> {
        // Some programs end each row with a comma.
        let count = self.record.len() - usize::from(self.record.iter().next_back().is_some_and(<[u8]>::is_empty));
        reserve(bytes, count * dtype.size())?;
        for (column, field) in self.record.iter().take(count).enumerate() {
            if str::from_utf8(field).ok().and_then(|text| push_number(bytes, text, dtype)).is_none() {
                let advice = "the file must have only numbers, with commas between them and no header";
                bail!(Format, "column {} is {}, which is no {dtype}; {advice}", column + 1, quoted(field));
            }
        }
        let (shape, width) = (Tuple(&self.shape), self.width);
        ensure!(count == width, Format, "the row has {count} numbers, but the shape {shape} needs {width}");
        Ok(())
    }
}

pub struct Rows {
    data: CsvFiles,
    labels: Option<CsvFiles>,
    dtype: Scalar,
    /// The number of rows that this epoch has read.
    count: u64,
}

impl Rows {
    pub fn open(Settings { data_csv, data_shape, label_csv, label_shape, dtype }: Settings) -> Result<Self> {
        let dtype = dtype.unwrap_or(Scalar::Float32);
        let is_known = matches!(dtype, Scalar::Float32 | Scalar::Float64 | Scalar::Int32 | Scalar::Int64);
        ensure!(is_known, Type, "dtype is {dtype}, but it must be float32, float64, int32 or int64");
        let labels = (label_csv.is_given() && label_csv.path()? != Path::new("NULL"))
            .then(|| CsvFiles::open(&label_csv, label_shape))
            .transpose()?;
        Ok(Self { data: CsvFiles::open(&data_csv, data_shape)?, labels, dtype, count: 0 })
    }

    fn array(&self, bytes: &[u8], batch_size: i64, shape: &[i64]) -> Result<Dense> {
        array_of_bytes(&[&[batch_size], shape].concat(), self.dtype, bytes)
    }
}

impl Samples for Rows {
    /// The bytes of the data, and of the labels.
    type Pending = [Vec<u8>; 2];

    fn restart(&mut self) {
        self.labels.iter_mut().chain([&mut self.data]).for_each(|files| files.go_to(0));
        self.count = 0;
    }

    fn read(&mut self, [data, labels]: &mut Self::Pending) -> Result<Option<u64>> {
        let (has_row, index) = (self.data.read(data, self.dtype)?, self.count);
        if let Some(files) = &mut self.labels
            && files.read(labels, self.dtype)? != has_row
        {
            let [shorter, longer] = if has_row { [&*files, &self.data] } else { [&self.data, &*files] };
            bail!(Format, "{} ends after {index} rows, but {} has more", shorter.name(), longer.name());
        }
        self.count += u64::from(has_row);
        Ok(has_row.then_some(index))
    }

    fn assemble(&mut self, [data, labels]: Self::Pending, batch_size: i64) -> Result<[Dense; 2]> {
        let label_shape = self.labels.as_ref().map_or(&[1][..], |files| &files.shape);
        Ok([self.array(&data, batch_size, &self.data.shape)?, self.array(&labels, batch_size, label_shape)?])
    }

    fn name(&self) -> String {
        self.data.name().into()
    }
}
