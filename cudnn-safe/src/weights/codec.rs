//! Elements to and from a file's bytes, which are little-endian and in row-major order.

use std::{any::Any, io};

use half::{bf16, f16};
use safetensors::Dtype;

use super::{file::WeightsFile, float8};
use crate::{
    error::{Error, ErrorKind, Result, invalid},
    ir::try_filled,
    shape::{DataType, Number, Storable, TensorDesc, convert},
};

/// The elements that are read or written at a time.
const CHUNK: usize = 1 << 16;

/// A tensor's bytes, which start at `offset` within the data of `file`.
#[derive(Clone, Copy)]
pub(super) struct Encoded<'a> {
    pub(super) file: &'a WeightsFile,
    pub(super) offset: usize,
    pub(super) dtype: Dtype,
}

/// Each row is a type of the format, the type that holds it, and the way from its bytes to that.
/// The first row for a holder is the one that it is saved as.
macro_rules! types {
    ($($dtype:ident: $holder:ty = $decode:expr;)*) => {
        pub(super) fn holder(dtype: Dtype) -> Result<DataType> {
            match dtype {
                $(Dtype::$dtype => Ok(DataType::of::<$holder>()),)*
                other => Err(unsupported(other)),
            }
        }

        pub(super) fn saved_as(data_type: DataType) -> Result<Dtype> {
            let mut rows = [$((DataType::of::<$holder>(), Dtype::$dtype)),*].into_iter();
            let found = rows.find_map(|(holder, dtype)| (holder == data_type).then_some(dtype));
            found.ok_or_else(|| unsupported(data_type))
        }

        impl Encoded<'_> {
            /// The elements, where the packed `desc`, which has their dimensions, puts them.
            pub(super) fn decode<T: Storable>(self, desc: TensorDesc) -> Result<Vec<T>> {
                match self.dtype {
                    $(Dtype::$dtype => {
                        self.decode_with(desc, |bytes| -> $holder { $decode(bytes) })
                    })*
                    other => Err(unsupported(other)),
                }
            }
        }
    };
}

types! {
    F16: f16 = f16::from_le_bytes;
    BF16: bf16 = bf16::from_le_bytes;
    F32: f32 = f32::from_le_bytes;
    F64: f64 = f64::from_le_bytes;
    U8: u8 = u8::from_le_bytes;
    I8: i8 = i8::from_le_bytes;
    I32: i32 = i32::from_le_bytes;
    I64: i64 = i64::from_le_bytes;
    BOOL: bool = |[byte]: [u8; 1]| byte != 0;
    I16: i32 = |bytes| i16::from_le_bytes(bytes).into();
    U16: i32 = |bytes| u16::from_le_bytes(bytes).into();
    U32: i64 = |bytes| u32::from_le_bytes(bytes).into();
    U64: i64 = i64::from_le_bytes;
    F8_E4M3: f16 = float8::e4m3;
    F8_E5M2: f16 = float8::e5m2;
    F8_E4M3FNUZ: f16 = float8::e4m3_fnuz;
    F8_E5M2FNUZ: f16 = float8::e5m2_fnuz;
    F8_E8M0: f32 = float8::e8m0;
}

impl Encoded<'_> {
    fn decode_with<S: Storable, T: Storable, const N: usize>(
        self,
        desc: TensorDesc,
        decode: impl Fn([u8; N]) -> S,
    ) -> Result<Vec<T>> {
        let (mut values, mut places) = (try_filled(desc, T::default())?, desc.offsets());
        let mut buffer = vec![[0; N]; desc.len().min(CHUNK)];
        for first in (0..desc.len()).step_by(CHUNK) {
            let chunk = &mut buffer[..CHUNK.min(desc.len() - first)];
            self.file.read_at(self.offset + first * N, chunk.as_flattened_mut())?;
            for (&bytes, place) in chunk.iter().zip(&mut places) {
                let saved = decode(bytes);
                let converted = cast(saved);
                if self.wrapped(saved).is_some() || !is_faithful(saved, converted) {
                    return Err(self.refusal(saved, T::TYPE));
                }
                values[place] = converted;
            }
        }
        Ok(values)
    }

    /// The `U64` that became `saved`, if that is negative.
    fn wrapped<S: Storable>(self, saved: S) -> Option<u64> {
        let is_unsigned = S::TYPE == DataType::I64 && self.dtype == Dtype::U64;
        is_unsigned.then(|| cast::<S, i64>(saved)).filter(|&n| n < 0).map(|n| n as u64)
    }

    #[cold]
    fn refusal<S: Storable>(self, saved: S, wanted: DataType) -> Error {
        match self.wrapped(saved) {
            Some(large) => invalid!("it holds {large}, which is past the range of i64"),
            None => {
                invalid!(
                    "it holds {saved:?}, which {wanted} does not\n  fix: read it as {}",
                    S::TYPE
                )
            }
        }
    }
}

/// Whether a conversion did no more than round to a floating-point type.
fn is_faithful<S: Storable, T: Storable>(old: S, new: T) -> bool {
    if T::TYPE.is_float() {
        return new.is_finite_number() || !old.is_finite_number();
    }
    let new: i64 = convert(new);
    match old.to_exact() {
        Number::Float(old) => old.fract() == 0.0 && old as i128 == i128::from(new),
        Number::Integer(old) => old == new,
    }
}

pub(super) fn encode<T: Storable>(
    values: impl Iterator<Item = T>,
    output: &mut dyn io::Write,
) -> io::Result<()> {
    let (mut values, mut bytes) = (values.peekable(), Vec::new());
    while values.peek().is_some() {
        for value in values.by_ref().take(CHUNK) {
            match T::TYPE {
                DataType::F16 => bytes.extend(cast::<T, f16>(value).to_le_bytes()),
                DataType::Bf16 => bytes.extend(cast::<T, bf16>(value).to_le_bytes()),
                DataType::F32 => bytes.extend(cast::<T, f32>(value).to_le_bytes()),
                DataType::F64 => bytes.extend(cast::<T, f64>(value).to_le_bytes()),
                DataType::U8 | DataType::I8 | DataType::Bool => bytes.push(cast(value)),
                DataType::I32 => bytes.extend(cast::<T, i32>(value).to_le_bytes()),
                DataType::I64 => bytes.extend(cast::<T, i64>(value).to_le_bytes()),
            }
        }
        output.write_all(&bytes)?;
        bytes.clear();
    }
    Ok(())
}

/// As [`convert`], but to its own type a value keeps every bit, and at no cost.
fn cast<S: Storable, T: Storable>(value: S) -> T {
    (&value as &dyn Any).downcast_ref().copied().unwrap_or_else(|| convert(value))
}

fn unsupported(type_name: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("the type {type_name} has no counterpart here"))
}
