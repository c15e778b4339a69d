//! Saves a model as an ONNX file.

use std::path::Path;

use super::{Input, Model};
use crate::error::{Result, ensure, error};
use crate::graph::Graph;
use crate::io::{FileKind, Source, display_path, identify, save_pieces};

impl Model {
    /// Replaces the file at `path`. If it would exceed 2 GiB, the weights go to a second file, with `.data` appended.
    pub fn save_onnx(&self, path: &Path, inputs: &[Input]) -> Result<()> {
        // A mistyped suffix must not overwrite the checkpoint itself.
        let holds_model = Source::open(path)
            .is_ok_and(|old| matches!(identify(&old), Ok(FileKind::Arrays(_))) || Graph::read(&old).is_ok());
        ensure!(!holds_model, Value, "{} holds arrays or a graph; name another file", display_path(path));
        let mut model = self.translate_with_floats(inputs)?.into_onnx();
        if let Some(whole) = model.encode() {
            return save_pieces(path, [&whole[..]]);
        }
        let name = path.file_name().and_then(|name| name.to_str());
        let name = name.ok_or_else(|| error!(Value, "{}: the file's name must be UTF-8", display_path(path)))?;
        let location = format!("{name}.data");
        let (graph, weights) = model.encode_apart(&location)?;
        save_pieces(&path.with_file_name(location), weights.iter().map(|(_, weight)| &weight.bytes[..]))?;
        save_pieces(path, [&graph[..]])
    }
}
