//! The functions that every expression may use, each with its value on the CPU.
//!
//! Integers wrap. A comparison gives 1 or 0 in the type of its arguments.

use std::{
    f64::consts::{FRAC_2_SQRT_PI, LN_2},
    ops,
};

use cudnn_sys::cudnnPointwiseMode_t as Mode;

use super::{Expr, Function, Pointwise};
use crate::ir::Source;

static FUNCTIONS: Source = Source { text: include_str!("functions.cuh"), includes: &[] };

/// Past this, `asinh` and `acosh` are `ln 2x` to the last digit, and Rust's own may overflow.
const HUGE: f64 = 1e9;

/// A call of the function with this name in CUDA, these values for floats and for integers, and
/// this mode in cuDNN.
macro_rules! call {
    ($name:ident($($parameter:ident: $argument:expr),+), $float:expr, $integers:expr, $mode:expr) => {{
        const MODE: Option<Mode> = $mode;
        static FUNCTION: Function = Function {
            name: stringify!($name),
            source: &FUNCTIONS,
            evaluate: on_slice!([$($parameter),+] $float),
            evaluate_integers: $integers,
            cudnn: match MODE {
                Some(mode) => Some(Pointwise { mode, backward: false, parameter: None }),
                None => None,
            },
        };
        Expr::Call(&FUNCTION, vec![$($argument),+])
    }};
}

macro_rules! on_slice {
    ([$($parameter:ident),+] $value:expr) => {
        |arguments| {
            let &[$($parameter),+] = arguments else { unreachable!("a call has all its arguments") };
            $value
        }
    };
}

/// Methods of [`Expr`]. Each row has the name, which is also CUDA's, and the value for floats.
macro_rules! of_floats {
    ($($name:ident($x:ident $(, $y:ident)*) = $float:expr;)*) => {
        impl<T> Expr<T> {$(
            pub(crate) fn $name(self $(, $y: impl Into<Self>)*) -> Self {
                call!($name($x: self $(, $y: $y.into())*), $float, None, None)
            }
        )*}
    };
}

/// Likewise, with the value for integers last.
macro_rules! of_numbers {
    ($($(#[$doc:meta])* $name:ident($x:ident $(, $y:ident)*) = $float:expr, $integer:expr;)*) => {
        impl<T> Expr<T> {$(
            $(#[$doc])*
            pub(crate) fn $name(self $(, $y: impl Into<Self>)*) -> Self {
                call!(
                    $name($x: self $(, $y: $y.into())*),
                    $float,
                    Some(on_slice!([$x $(, $y)*] $integer)),
                    None
                )
            }
        )*}
    };
}

/// Likewise, for a value that is written the same for floats and integers.
macro_rules! comparisons {
    ($($name:ident = $operator:tt;)*) => {
        of_numbers! { $($name(a, b) = (a $operator b).into(), (a $operator b).into();)* }
    };
}

/// Likewise, for a function that only integers have.
macro_rules! of_integers {
    ($($name:ident($x:ident $(, $y:ident)*) = $integer:expr;)*) => {
        of_numbers! { $($name($x $(, $y)*) = { _ = ($x, $($y),*); f64::NAN }, $integer;)* }
    };
}

macro_rules! operators {
    ($($trait:ident::$method:ident = $name:ident, $integer:expr, $mode:ident;)*) => {$(
        impl<T, Other: Into<Self>> ops::$trait<Other> for Expr<T> {
            type Output = Self;

            fn $method(self, other: Other) -> Self {
                call!(
                    $name(a: self, b: other.into()),
                    ops::$trait::$method(a, b),
                    Some(on_slice!([a, b] $integer(a, b))),
                    Some(Mode::$mode)
                )
            }
        }
    )*};
}

operators! {
    Add::add = add, i64::wrapping_add, CUDNN_POINTWISE_ADD;
    Sub::sub = sub, i64::wrapping_sub, CUDNN_POINTWISE_SUB;
    Mul::mul = mul, i64::wrapping_mul, CUDNN_POINTWISE_MUL;
    Div::div = divide, integer_quotient, CUDNN_POINTWISE_DIV;
}

impl<T> ops::Neg for Expr<T> {
    type Output = Self;

    fn neg(self) -> Self {
        call!(negate(x: self), -x, Some(on_slice!([x] x.wrapping_neg())), None)
    }
}

of_floats! {
    sqrt(x) = x.sqrt();
    rsqrt(x) = x.sqrt().recip();
    cbrt(x) = x.cbrt();
    exp(x) = x.exp();
    expm1(x) = x.exp_m1();
    log(x) = x.ln();
    log1p(x) = x.ln_1p();
    erf(x) = erf(x);
    sin(x) = x.sin();
    cos(x) = x.cos();
    tan(x) = x.tan();
    asin(x) = x.asin();
    acos(x) = x.acos();
    atan(x) = x.atan();
    atan2(y, x) = y.atan2(x);
    sinh(x) = x.sinh();
    cosh(x) = x.cosh();
    asinh(x) = if x.abs() > HUGE { (x.abs().ln() + LN_2).copysign(x) } else { x.asinh() };
    acosh(x) = if x > HUGE { x.ln() + LN_2 } else { x.acosh() };
    atanh(x) = (x.ln_1p() - (-x).ln_1p()) / 2.0;
    floor(x) = x.floor();
    ceil(x) = x.ceil();
    rint(x) = x.round_ties_even();
    trunc(x) = x.trunc();
}

of_numbers! {
    absolute(x) = x.abs(), x.wrapping_abs();
    /// Zero for NaN.
    sign(x) = f64::from(x > 0.0) - f64::from(x < 0.0), x.signum();
    /// NaN if either is.
    minimum(a, b) = if a < b || a.is_nan() { a } else { b }, a.min(b);
    /// NaN if either is.
    maximum(a, b) = if a > b || a.is_nan() { a } else { b }, a.max(b);
    power(base, exponent) = base.powf(exponent), integer_power(base, exponent);
    /// With the sign of `self`.
    truncated_remainder(a, b) = a % b, integer_remainder(a, b);
    /// With the sign of `b`.
    floored_remainder(a, b) =
        match a % b {
            rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        },
        match integer_remainder(a, b) {
            rest if rest != 0 && (rest < 0) != (b < 0) => rest + b,
            rest => rest,
        };
    /// `self` where `condition`, which may be of another type, is not zero.
    if_else(x, condition, otherwise) =
        if condition != 0.0 { x } else { otherwise },
        if condition != 0 { x } else { otherwise };
}

comparisons! {
    equal = ==;
    not_equal = !=;
    less = <;
    less_equal = <=;
    greater = >;
    greater_equal = >=;
}

of_integers! {
    bit_not(x) = !x;
    bit_and(a, b) = a & b;
    bit_or(a, b) = a | b;
    bit_xor(a, b) = a ^ b;
    shift_left(x, bits) = if (0..64).contains(&bits) { x << bits } else { 0 };
    shift_right(x, bits) = x >> if (0..64).contains(&bits) { bits } else { 63 };
}

/// The functions that take a GPU an instruction or two.
const CHEAP: &str = "add sub mul negate absolute minimum maximum if_else equal not_equal less \
    less_equal greater greater_equal bit_not bit_and bit_or bit_xor relu leaky_relu clipped_relu \
    hard_sigmoid hard_swish";

impl<T> Expr<T> {
    /// Whether it costs next to nothing to compute again.
    pub(crate) fn is_cheap(&self) -> bool {
        let is_cheap = |function: &Function| CHEAP.split(' ').any(|name| name == function.name);
        !self.any(&|part| matches!(part, Self::Call(function, _) if !is_cheap(function)))
    }
}

fn integer_quotient(a: i64, b: i64) -> i64 {
    if b == 0 { 0 } else { a.wrapping_div(b) }
}

fn integer_remainder(a: i64, b: i64) -> i64 {
    a.checked_rem(b).unwrap_or(0)
}

/// By repeated squaring. A fraction is rounded to zero.
fn integer_power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 && !matches!(base, -1 | 1) {
        return 0;
    }
    (0..i64::BITS).rev().fold(1_i64, |power, bit| {
        power.wrapping_mul(power).wrapping_mul(if exponent >> bit & 1 == 1 { base } else { 1 })
    })
}

/// Stable Rust has no `erf`, so this sums `2/√π · exp(−x²) · (x + 2x³/3 + 4x⁵/(3·5) + ...)`.
pub(crate) fn erf(x: f64) -> f64 {
    // Beyond this, it is within 2⁻⁵⁵ of one.
    if x.abs() > 6.0 {
        return x.signum();
    }
    let (mut sum, mut term, mut divisor) = (x, x, 1.0);
    while term.abs() > sum.abs() * f64::EPSILON / 4.0 {
        divisor += 2.0;
        term *= 2.0 * x * x / divisor;
        sum += term;
    }
    FRAC_2_SQRT_PI * (-x * x).exp() * sum
}
