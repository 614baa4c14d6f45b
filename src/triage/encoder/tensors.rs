//! A safetensors file, of which only what is needed is read.
//!
//! Four fifths of the encoder's file is a table with a row for each token. Rows are read one by one from the system's
//! cache. A memory map would do the same, but would count towards the process's memory, and end the process if the file
//! were cut short.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use candle_core::{Device, Tensor};
use serde::Deserialize;

const FLOAT_BYTES: u64 = 4;

pub struct Tensors {
    file: File,
    entries: HashMap<String, Entry>,
    /// Where the header ends, from which the offsets count.
    start: u64,
}

/// The header's metadata is an entry too, with none of these fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

impl Tensors {
    /// The file's hash must have been checked, since its header is believed.
    pub fn open(file: File) -> Result<Self> {
        let mut length = [0; 8];
        file.read_exact_at(&mut length, 0)?;
        let mut header = vec![0; u64::from_le_bytes(length).try_into()?];
        file.read_exact_at(&mut header, length.len() as u64)?;
        Ok(Self { file, entries: serde_json::from_slice(&header)?, start: (length.len() + header.len()) as u64 })
    }

    pub fn load(&self, wanted: impl Fn(&str) -> bool) -> Result<HashMap<String, Tensor>> {
        let load = |(name, entry): (&String, &Entry)| {
            let floats = self.floats(entry.data_offsets.0, entry.shape.iter().product())?;
            Ok((name.clone(), Tensor::from_vec(floats, entry.shape.as_slice(), &Device::Cpu)?))
        };
        self.entries.iter().filter(|(name, _)| wanted(name)).map(load).collect()
    }

    /// These rows of a table.
    pub fn rows(&self, name: &str, rows: &[u32]) -> Result<Tensor> {
        let entry = self.entries.get(name).with_context(|| format!("it has no {name}"))?;
        let width = entry.shape.last().copied().unwrap_or_default();
        let mut floats = Vec::with_capacity(rows.len() * width);
        for &row in rows {
            floats.extend(self.floats(entry.data_offsets.0 + u64::from(row) * width as u64 * FLOAT_BYTES, width)?);
        }
        Ok(Tensor::from_vec(floats, (rows.len(), width), &Device::Cpu)?)
    }

    fn floats(&self, offset: u64, count: usize) -> Result<Vec<f32>> {
        let mut bytes = vec![0; count * FLOAT_BYTES as usize];
        self.file.read_exact_at(&mut bytes, self.start + offset)?;
        Ok(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_rows_and_chosen_tensors_are_read_from_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let table = Tensor::new(&[[1_f32, 2.0], [3.0, 4.0], [5.0, 6.0]], &Device::Cpu).unwrap();
        let bias = Tensor::new(&[7_f32, 8.0], &Device::Cpu).unwrap();
        candle_core::safetensors::save(&HashMap::from([("table", table), ("bias", bias)]), file.path()).unwrap();

        let tensors = Tensors::open(File::open(file.path()).unwrap()).unwrap();
        assert_eq!(tensors.rows("table", &[2, 0]).unwrap().to_vec2::<f32>().unwrap(), [[5.0, 6.0], [1.0, 2.0]]);
        let loaded = tensors.load(|name| name == "bias").unwrap();
        assert_eq!((loaded.len(), loaded["bias"].to_vec1::<f32>().unwrap()), (1, vec![7.0, 8.0]));
    }
}
