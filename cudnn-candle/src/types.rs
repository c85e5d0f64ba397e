//! Element types, tensors and errors, between candle and cudnn-safe.

use candle_core::{DType, Error, Result, Shape, Storage, Tensor, bail, op::BackpropOp};
use cudnn_safe::{DataType, Dim, Layout, Net, net::Value};

/// Evaluates `$body` with `$type` as the Rust type of a `DType` that both sides have.
macro_rules! with_element {
    ($dtype:expr, $type:ident => $body:expr) => {
        with_element!($dtype, $type => $body;
            F16: cudnn_safe::f16, BF16: cudnn_safe::bf16, F32: f32, F64: f64, U8: u8, I32: i32, I64: i64)
    };
    ($dtype:expr, $type:ident => $body:expr; $($variant:ident: $rust:ty),*) => {
        match $dtype {
            $(candle_core::DType::$variant => {
                type $type = $rust;
                $body
            })*
            other => candle_core::bail!(
                "cudnn-candle takes no tensor of {other:?}\n  fix: convert it with `to_dtype`"
            ),
        }
    };
}
pub(crate) use with_element;

/// The narrowest of candle's types that holds `data_type`. Its truth values are `u8`.
pub(crate) fn dtype(data_type: DataType) -> Result<DType> {
    Ok(match data_type {
        DataType::F16 => DType::F16,
        DataType::Bf16 => DType::BF16,
        DataType::F32 => DType::F32,
        DataType::F64 => DType::F64,
        DataType::U8 | DataType::Bool => DType::U8,
        DataType::I8 | DataType::I32 => DType::I32,
        DataType::I64 => DType::I64,
        other => bail!("candle has no tensor of {other}"),
    })
}

pub(crate) fn data_type(dtype: DType) -> Result<DataType> {
    with_element!(dtype, T => Ok(DataType::of::<T>()))
}

/// The type that sums and statistics are kept in.
pub(crate) fn wide(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

/// Adds an input like `tensor` to `net`.
pub(crate) fn declare(net: &mut Net, name: &str, tensor: &Tensor) -> Result<Value> {
    let dims = Vec::from_iter(tensor.dims().iter().copied().map(Dim::from));
    net.input(name, data_type(tensor.dtype())?, dims, Layout::ChannelsFirst).wrap()
}

/// A contiguous result, before autograd knows of it.
pub(crate) struct Output {
    pub(crate) storage: Storage,
    pub(crate) shape: Shape,
}

impl Output {
    pub(crate) fn into_tensor(self) -> Tensor {
        Tensor::from_storage(self.storage, self.shape, BackpropOp::none(), false)
    }
}

pub(crate) trait Wrap<T> {
    /// The same outcome, with candle's type of error.
    fn wrap(self) -> Result<T>;
}

impl<T> Wrap<T> for cudnn_safe::Result<T> {
    fn wrap(self) -> Result<T> {
        self.map_err(Error::wrap)
    }
}
