//! Tensors by name, from one file or several.

use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

use safetensors::tensor::{Metadata, TensorInfo};

use super::{
    codec::{Encoded, holder},
    file::WeightsFile,
    near_names::near_names,
};
use crate::{
    error::{Error, Result, ensure, invalid},
    handle::Cudnn,
    ir::AnyArray,
    shape::{Layout, Storable, TensorDesc, with_storable},
    tensor::{Tensor, TensorRef},
};

/// The named tensors of a safetensors file, or of a part of the model in it.
///
/// Opening reads only the header. A tensor is read when it is asked for, a little at a time, so the
/// host needs room for no more than that one. The [module](super) says how types convert. Clones
/// and [scopes](Self::scope) are cheap, share the open file, and may be used from any thread.
///
/// ```
/// use cudnn_safe::weights::{Weights, Writer};
/// use cudnn_safe::{AnyArray, Layout};
///
/// let (layout, mut file) = (Layout::ChannelsFirst, Vec::new());
/// let bias = AnyArray::new([2], layout, &[0.5_f32, -1.0])?;
/// Writer::new().array("encoder.fc.bias", &bias).write_to(&mut file)?;
///
/// let encoder = Weights::from_bytes(file)?.scope("encoder");
/// assert_eq!(encoder.values::<f64>("fc.bias", [2], layout)?, [0.5, -1.0]);
///
/// let error = encoder.dims("fc1.bias").unwrap_err();
/// assert!(error.to_string().contains("similar names: encoder.fc.bias"));
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone)]
pub struct Weights {
    contents: Arc<Contents>,
    /// It is empty, or ends in a dot.
    prefix: String,
}

#[derive(Default)]
struct Contents {
    files: Vec<WeightsFile>,
    /// Each with the index of its file.
    tensors: BTreeMap<String, (usize, TensorInfo)>,
    metadata: BTreeMap<String, String>,
}

impl Weights {
    /// Opens a file, and checks its header.
    ///
    /// # Errors
    /// If it cannot be read, is damaged or cut short, or is of another format, such as PyTorch's.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_all([path])
    }

    /// Opens a model that is split over several files, as if they were one.
    ///
    /// # Errors
    /// As [`open`](Self::open), and if there are no files or two of them have the same tensor.
    pub fn open_all(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Self::join(paths.into_iter().map(|path| WeightsFile::open(path.as_ref())))
    }

    /// As [`open`](Self::open), for a file in memory: a `Vec<u8>`, or what `include_bytes!` gives.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        Self::join([WeightsFile::in_memory(bytes)])
    }

    /// The tensors of a sub-module: those whose names start with `name` and a dot, without that.
    ///
    /// `weights.scope("layers").scope(3)` calls the tensor `layers.3.bias` just `bias`.
    #[must_use]
    pub fn scope(&self, name: impl fmt::Display) -> Self {
        let prefix = match name.to_string().trim_end_matches('.') {
            "" => self.prefix.clone(),
            name => format!("{}{name}.", self.prefix),
        };
        Self { contents: Arc::clone(&self.contents), prefix }
    }

    /// The names of the tensors, in sorted order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let from_first = self.contents.tensors.range(self.prefix.clone()..);
        from_first.map_while(|(name, _)| name.strip_prefix(&self.prefix))
    }

    /// Whether there is such a tensor.
    pub fn contains(&self, name: &str) -> bool {
        self.contents.tensors.contains_key(&self.full_name(name))
    }

    /// The dimensions of a tensor.
    ///
    /// # Errors
    /// If it is missing. The message lists similar names.
    pub fn dims(&self, name: &str) -> Result<&[usize]> {
        Ok(self.find(name)?.0)
    }

    /// The text that was saved beside the tensors. Of several files, the last has the last word.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.contents.metadata
    }

    /// A tensor as it was saved, in the type that holds it exactly.
    ///
    /// # Errors
    /// If it is missing or cannot be read.
    pub fn array(&self, name: &str) -> Result<AnyArray> {
        fn array<T: Storable>(weights: &Weights, name: &str, dims: &[usize]) -> Result<AnyArray> {
            AnyArray::from_vec(dims, weights.values::<T>(name, dims, Layout::ChannelsFirst)?)
        }
        let (dims, encoded) = self.find(name)?;
        let data_type = holder(encoded.dtype).map_err(|error| self.during(error, name, encoded))?;
        with_storable!(data_type, array(self, name, dims))
    }

    /// The elements of a tensor, which must have the dimensions `dims`, in the order of `layout`.
    ///
    /// # Errors
    /// If it is missing, has other dimensions, has a value that `T` cannot hold, or cannot be read.
    pub fn values<T: Storable>(
        &self,
        name: &str,
        dims: impl AsRef<[usize]>,
        layout: Layout,
    ) -> Result<Vec<T>> {
        let ((saved, encoded), dims) = (self.find(name)?, dims.as_ref());
        ensure!(
            saved == dims,
            "the tensor {} of {} is {saved:?}, but must be {dims:?}",
            self.full_name(name),
            encoded.file
        );
        let values = TensorDesc::new(dims, layout).and_then(|desc| encoded.decode(desc));
        values.map_err(|error| self.during(error, name, encoded))
    }

    /// As [`values`](Self::values), into a new tensor on the GPU.
    pub fn tensor<T: Storable>(
        &self,
        gpu: &Cudnn,
        name: &str,
        dims: impl AsRef<[usize]>,
        layout: Layout,
    ) -> Result<Tensor<T>> {
        gpu.upload(&dims, layout, &self.values(name, &dims, layout)?)
    }

    /// As [`tensor`](Self::tensor), into `tensor`, which gives the type, dimensions and layout.
    /// After an error in the file, `tensor` is unchanged.
    pub fn tensor_into<T: Storable>(
        &self,
        gpu: &Cudnn,
        name: &str,
        mut tensor: impl AsMut<TensorRef<T>>,
    ) -> Result<()> {
        let tensor = tensor.as_mut();
        let values = self.values(name, tensor.dims(), tensor.desc().layout())?;
        gpu.write(tensor, &values)
    }

    fn join(files: impl IntoIterator<Item = Result<(WeightsFile, Metadata)>>) -> Result<Self> {
        let mut all = Contents::default();
        for (index, opened) in files.into_iter().enumerate() {
            let (file, header) = opened?;
            for (name, info) in header.tensors() {
                if let Some(&(other, _)) = all.tensors.get(&name) {
                    let other = &all.files[other];
                    return Err(invalid!("the tensor {name} is in both {other} and {file}"));
                }
                all.tensors.insert(name, (index, info.clone()));
            }
            all.metadata.extend(header.metadata().clone().into_iter().flatten());
            all.files.push(file);
        }
        ensure!(!all.files.is_empty(), "the list of safetensors files to open is empty");
        Ok(Self { contents: Arc::new(all), prefix: String::new() })
    }

    fn full_name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// The tensor's dimensions and its bytes.
    fn find(&self, name: &str) -> Result<(&[usize], Encoded<'_>)> {
        let (Contents { files, tensors, .. }, name) = (&*self.contents, self.full_name(name));
        if let Some((file, TensorInfo { dtype, shape, data_offsets })) = tensors.get(&name) {
            let file = &files[*file];
            return Ok((shape, Encoded { file, offset: data_offsets.0, dtype: *dtype }));
        }
        let names = || tensors.keys().map(String::as_str);
        let hint = match (near_names(&name, names()).join(", "), names().next()) {
            (near, _) if !near.is_empty() => format!("similar names: {near}"),
            (_, Some(first)) => {
                format!("no name is similar; the first of {} is {first}", tensors.len())
            }
            (_, None) => "there are no tensors at all".into(),
        };
        Err(invalid!("the tensor {name} is missing from {}\n  {hint}", self.contents))
    }

    fn during(&self, error: Error, name: &str, encoded: Encoded) -> Error {
        error.during(format_args!(
            "reading the tensor {} of {}",
            self.full_name(name),
            encoded.file
        ))
    }
}

/// The files.
impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.files[..] {
            [first, .., last] => write!(f, "the files {first} to {last}"),
            files => files.iter().try_for_each(|file| file.fmt(f)),
        }
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, Self { contents, prefix }) = (self.names().count(), self);
        write!(f, "Weights({count} tensors {prefix}* of {contents})")
    }
}
