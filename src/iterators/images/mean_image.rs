//! The file `mean_img`, which has the mean of each pixel over a data set.

use std::path::Path;

use bytemuck::cast_slice;

use super::geometry::Draws;
use super::records::Records;
use super::{Images, floats};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::interrupt::Throttle;
use crate::io::arrays::{self, FileFormat, Reader};
use crate::io::{Source, zeros};
use crate::iterators::Samples;
use crate::layout::{Tuple, checked_size};
use crate::ndarray::with_bytes;
use crate::ops::staging;

impl Images {
    /// Reads the mean image if the settings need one. A missing file is first made, by a pass over all samples.
    pub(super) fn load_mean_image(&mut self) -> Result<()> {
        let values = &self.settings.values;
        if values.mean_img.is_given() && values.dtype() != Scalar::Uint8 {
            let path = values.mean_img.path()?.to_owned();
            if !path.exists() {
                self.save_mean_image(&path)?;
            }
            self.mean_image = self.read_mean_image(&path)?;
        }
        Ok(())
    }

    fn read_mean_image(&self, path: &Path) -> Result<Vec<f32>> {
        let (source, needed) = (Source::open(path)?, &self.settings.geometry.data_shape[..]);
        let (name, reader) = (source.name().to_owned(), Reader::new(source)?);
        ensure!(
            reader.entries().len() == 1,
            Format,
            "{name} has {} arrays, but a mean image is one",
            reader.entries().len()
        );
        let mean = reader.read(0)?.array()?.to_dense()?;
        ensure!(
            mean.shape() == needed,
            Value,
            "{name} has shape {}, but data_shape is {}",
            Tuple(mean.shape()),
            Tuple(needed)
        );
        with_bytes(&[&*staging::packed(&mean, Scalar::Float32)?], &[], |bytes, _| Ok(cast_slice(bytes[0]).into()))
    }

    fn save_mean_image(&mut self, path: &Path) -> Result<()> {
        let shape = self.settings.geometry.data_shape.clone();
        let (mut sums, mut throttle) = (zeros::<u64>(checked_size(&shape)?)?, Throttle::default());
        let (channels, pixels, mut pending) = (shape[0] as usize, (shape[1] * shape[2]) as usize, Vec::new());
        while self.read(&mut pending)?.is_some()
            && let Some(sample) = pending.pop()
        {
            let image = self.settings.geometry.sample(&sample.encoded, &mut Draws::new(sample.seed));
            for (at, &value) in image.map_err(|error| self.about(sample.place, error))?.pixels.iter().enumerate() {
                sums[at % channels * pixels + at / channels] += u64::from(value);
            }
            throttle.check()?;
        }
        ensure!(self.count > 0, Format, "{} has no samples", self.name());
        let means: Vec<_> = sums.iter().map(|&sum| (sum as f64 / self.count as f64) as f32).collect();
        arrays::save(path, FileFormat::Params, &[(Some(c"mean_img"), floats(&shape, &means)?.into())], false)?;
        // The samples are to be the same as if the file had been there.
        (self.records, self.count) = (Records::open(&self.settings.selection)?, 0);
        Ok(())
    }
}
