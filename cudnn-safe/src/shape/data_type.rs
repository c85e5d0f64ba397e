//! Element types as values.

use std::fmt;

/// The type of a tensor's elements, where that is known only at run time.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum DataType {
    /// [`f16`](struct@half::f16).
    F16,
    /// [`bf16`](half::bf16).
    Bf16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// `u8`.
    U8,
    /// `i8`.
    I8,
    /// `i32`.
    I32,
    /// `i64`.
    I64,
    /// `bool`, which takes one byte.
    Bool,
}

impl DataType {
    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 | Self::Bool => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }

    /// Whether it is one of the four floating-point types.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    pub(crate) fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16)
    }

    /// Whether it has every value of `other`, exactly.
    pub(crate) fn holds(self, other: Self) -> bool {
        match other {
            _ if self == other => true,
            Self::Bool => true,
            Self::U8 | Self::I8 => self.bytes() > 1,
            Self::F16 | Self::Bf16 => matches!(self, Self::F32 | Self::F64),
            Self::I32 => matches!(self, Self::I64 | Self::F64),
            Self::F32 => self == Self::F64,
            Self::F64 | Self::I64 => false,
        }
    }

    /// The narrowest type that holds both of two floating-point types.
    pub(crate) fn promote(self, other: Self) -> Self {
        [self, other].into_iter().find(|to| to.holds(self) && to.holds(other)).unwrap_or(Self::F32)
    }

    /// The type that sums and statistics of a floating-point type are kept in.
    pub(crate) fn wide(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }
}

/// The type's name in Rust.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::Bool => "bool",
        })
    }
}
