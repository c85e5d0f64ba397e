//! ONNX's element types, and what a file declares of its inputs and outputs.

use std::fmt;

use cudnn_safe::{DataType, Dim};

use super::proto::{DimensionProto, ValueInfoProto};

/// A type that tensors can have, or else the name of the one that they cannot.
pub(crate) type StoredType = Result<DataType, &'static str>;

/// In the order of `TensorProto.DataType`.
const TYPES: &[StoredType] = &[
    Err("undefined"),
    Ok(DataType::F32),
    Ok(DataType::U8),
    Ok(DataType::I8),
    Err("uint16"),
    Err("int16"),
    Ok(DataType::I32),
    Ok(DataType::I64),
    Err("string"),
    Ok(DataType::Bool),
    Ok(DataType::F16),
    Ok(DataType::F64),
    Err("uint32"),
    Err("uint64"),
    Err("complex64"),
    Err("complex128"),
    Ok(DataType::Bf16),
    Err("float8e4m3fn"),
    Err("float8e4m3fnuz"),
    Err("float8e5m2"),
    Err("float8e5m2fnuz"),
    Err("uint4"),
    Err("int4"),
    Err("float4e2m1"),
    Err("float8e8m0"),
    Err("uint2"),
    Err("int2"),
];

pub(crate) fn stored_type(code: i64) -> StoredType {
    let known = usize::try_from(code).ok().and_then(|code| TYPES.get(code));
    known.copied().unwrap_or(Err("unknown"))
}

/// An input or an output, as the file declares it. `Display` gives one line, with names escaped.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct TensorInfo {
    name: String,
    pub(crate) stored_type: StoredType,
    dims: Option<Vec<Option<Dim>>>,
}

impl TensorInfo {
    pub(super) fn new(info: &ValueInfoProto) -> Self {
        let tensor = info.r#type.as_ref().map(|declared| declared.tensor_type.as_ref());
        let stored_type = match tensor {
            Some(Some(tensor)) => stored_type(tensor.elem_type.into()),
            Some(None) => Err("non-tensor"),
            None => stored_type(0),
        };
        let shape = tensor.flatten().and_then(|tensor| tensor.shape.as_ref());
        let dims = shape.map(|shape| shape.dim.iter().map(dim).collect());
        Self { name: info.name.clone(), stored_type, dims }
    }

    /// Its name, which is also its name in a net.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its elements, unless that is undeclared or one that no tensor can have.
    pub fn data_type(&self) -> Option<DataType> {
        self.stored_type.ok()
    }

    /// Its dimensions, unless even their number is undeclared. One that has neither a size nor a
    /// name is `None`, as are those that the file writes as `?` or −1.
    pub fn dims(&self) -> Option<&[Option<Dim>]> {
        self.dims.as_deref()
    }
}

fn dim(dim: &DimensionProto) -> Option<Dim> {
    match (dim.dim_value, dim.dim_param.as_str()) {
        (Some(size), _) => usize::try_from(size).ok().map(Dim::Fixed),
        (None, "" | "?" | "-1") => None,
        (None, name) => Some(name.into()),
    }
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stored_type {
            Ok(data_type) => write!(f, "{:?}: {data_type}", self.name)?,
            Err(name) => write!(f, "{:?}: {name}", self.name)?,
        }
        let Some(dims) = &self.dims else { return Ok(()) };
        let dims = dims.iter().map(|dim| dim.as_ref().map_or("?".into(), Dim::to_string));
        write!(f, " [{}]", dims.collect::<Vec<_>>().join(", "))
    }
}
