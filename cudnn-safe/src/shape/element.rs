//! The Rust types that a tensor can hold.

use std::{convert::identity, fmt};

use cudarc::driver::{DeviceRepr, ValidAsZeroBits};
use half::{bf16, f16};

pub(crate) use self::sealed::Number;
use super::DataType;

/// A type that a tensor can hold: an [`Element`], `u8`, `i8`, `i32`, `i64` or `bool`.
///
/// Tensors of all of them can be moved, viewed, filled, joined and
/// [converted](crate::Cudnn::convert).
pub trait Storable:
    sealed::Sealed + Copy + Default + fmt::Debug + PartialOrd + Send + Sync + 'static
{
}

/// A floating-point type, which every operation takes: [`f16`](struct@f16), [`bf16`], `f32` or
/// `f64`.
pub trait Element: Storable + DeviceRepr + ValidAsZeroBits {
    /// The type that sums and statistics are kept in: `f64` for `f64`, otherwise `f32`.
    type Wide: Element;

    /// Rounds `value` to this type.
    fn from_f64(value: f64) -> Self;

    /// The same value as an `f64`.
    fn to_f64(self) -> f64;
}

/// A type that indices and lengths are given in: `i32` or `i64`.
pub trait Index: Storable {}

impl Index for i32 {}
impl Index for i64 {}

impl DataType {
    /// The value that stands for `T`.
    pub const fn of<T: Storable>() -> Self {
        T::TYPE
    }
}

/// Converts as `as` does. Any number but zero is `true`.
pub(crate) fn convert<T: Storable, U: Storable>(value: T) -> U {
    U::from_exact(value.to_exact())
}

mod sealed {
    use std::panic::RefUnwindSafe;

    use super::DataType;

    /// Any element, exactly.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Number {
        Float(f64),
        Integer(i64),
    }

    pub trait Sealed: Sized + RefUnwindSafe {
        #[doc(hidden)]
        const TYPE: DataType;

        #[doc(hidden)]
        fn from_exact(number: Number) -> Self;

        #[doc(hidden)]
        fn to_exact(self) -> Number;

        #[doc(hidden)]
        fn is_finite_number(&self) -> bool;
    }
}

/// `$variant: $type`, the primitive that `as` converts to, the way from there, and the test for a
/// finite value. They are inlined, since loops over all of a model's weights call them.
macro_rules! numbers {
    ($($variant:ident: $type:ty, $kind:ident, $primitive:ty, $narrow:expr, $finite:expr;)*) => {$(
        impl Storable for $type {}

        impl sealed::Sealed for $type {
            const TYPE: DataType = DataType::$variant;

            #[inline]
            fn from_exact(number: Number) -> Self {
                $narrow(match number {
                    Number::Float(value) => value as $primitive,
                    Number::Integer(value) => value as $primitive,
                })
            }

            #[inline]
            fn to_exact(self) -> Number {
                Number::$kind(self.into())
            }

            #[inline]
            fn is_finite_number(&self) -> bool {
                $finite(*self)
            }
        }
    )*};
}

// The half types round through `f32`, as on the GPU and in PyTorch. half's `from_f64` truncates
// before it rounds.
numbers! {
    F16: f16, Float, f32, f16::from_f32, f16::is_finite;
    Bf16: bf16, Float, f32, bf16::from_f32, bf16::is_finite;
    F32: f32, Float, f32, identity, f32::is_finite;
    F64: f64, Float, f64, identity, f64::is_finite;
    U8: u8, Integer, u8, identity, |_| true;
    I8: i8, Integer, i8, identity, |_| true;
    I32: i32, Integer, i32, identity, |_| true;
    I64: i64, Integer, i64, identity, |_| true;
}

impl Storable for bool {}

impl sealed::Sealed for bool {
    const TYPE: DataType = DataType::Bool;

    fn from_exact(number: Number) -> Self {
        number != Number::Float(0.0) && number != Number::Integer(0)
    }

    fn to_exact(self) -> Number {
        Number::Integer(self.into())
    }

    fn is_finite_number(&self) -> bool {
        true
    }
}

macro_rules! elements {
    ($($type:ty => $wide:ty),*) => {$(
        impl Element for $type {
            type Wide = $wide;

            fn from_f64(value: f64) -> Self {
                sealed::Sealed::from_exact(Number::Float(value))
            }

            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    )*};
}
elements!(f16 => f32, bf16 => f32, f32 => f32, f64 => f64);

/// Calls a function that is generic over [`Storable`] with the type that a [`DataType`] names.
macro_rules! with_storable {
    ($data_type:expr, $($function:ident)::+($($argument:expr),*)) => {{
        use $crate::shape::DataType;
        let function = match $data_type {
            DataType::F16 => $($function)::+::<half::f16>,
            DataType::Bf16 => $($function)::+::<half::bf16>,
            DataType::F32 => $($function)::+::<f32>,
            DataType::F64 => $($function)::+::<f64>,
            DataType::U8 => $($function)::+::<u8>,
            DataType::I8 => $($function)::+::<i8>,
            DataType::I32 => $($function)::+::<i32>,
            DataType::I64 => $($function)::+::<i64>,
            DataType::Bool => $($function)::+::<bool>,
        };
        function($($argument),*)
    }};
}
pub(crate) use with_storable;
