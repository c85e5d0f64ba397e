//! The expression tree.

use std::{
    fmt,
    hash::{Hash, Hasher},
    slice,
};

use cudnn_sys::{cudnnBackendAttributeName_t, cudnnPointwiseMode_t};

use crate::{
    error::Result,
    ir::{Port, Ports, Scalar, Source},
    shape::{DataType, TensorDesc},
};

pub(crate) static ELEMENTWISE: Source =
    Source { text: include_str!("elementwise.cuh"), includes: &[] };

/// What each element of a result is made of. Its tensors are `T`s, which broadcast as in NumPy.
///
/// A half type is read as `f32`, and is rounded only by a [`Cast`](Self::Cast) or at the end. A
/// number takes the type of the tensors beside it.
#[derive(Clone)]
pub(crate) enum Expr<T> {
    Tensor(T),
    /// In an epilogue, the element that the kernel or the cuDNN node has computed.
    Fused,
    /// It is part of the plan, but not of the compiled code.
    Constant(f64),
    Scalar(Scalar),
    Cast(DataType, Box<Self>),
    Call(&'static Function, Vec<Self>),
    /// Values that are each computed once, of which the last is the result. Each has a type of its
    /// own, and none holds more steps.
    Steps(Vec<Self>),
    /// An earlier one of the [`Steps`](Self::Steps) that it is in, and that step's type.
    Step(usize, DataType),
}

/// A function of elements, in each form that an expression can take.
pub(crate) struct Function {
    /// Its name in `source`, where it is a template over the type of the arithmetic.
    pub(crate) name: &'static str,
    pub(crate) source: &'static Source,
    /// On the CPU, for floating-point types.
    pub(crate) evaluate: fn(&[f64]) -> f64,
    /// Likewise for integers and `bool`, if it takes them.
    pub(crate) evaluate_integers: Option<fn(&[i64]) -> i64>,
    pub(crate) cudnn: Option<Pointwise>,
}

/// A [`Function`] as one of cuDNN's pointwise modes.
#[derive(Clone, Copy)]
pub(crate) struct Pointwise {
    pub(crate) mode: cudnnPointwiseMode_t,
    /// Whether the mode takes `x` and `dy`, rather than `x` and perhaps `b`.
    pub(crate) backward: bool,
    /// The attribute that takes the function's last argument, which must then be a constant.
    pub(crate) parameter: Option<cudnnBackendAttributeName_t>,
}

/// An operand of an operation, as a tensor of its expression.
#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub(crate) port: Port,
    /// Which of the port's operands it is.
    pub(crate) index: usize,
    /// Whether it is a vector with a value for each channel.
    pub(crate) per_channel: bool,
}

impl Input {
    /// What `operands` have for it.
    pub(crate) fn among<T>(self, operands: &Ports<T>) -> &T {
        operands.all(self.port).nth(self.index).expect("an expression reads only its operands")
    }

    /// The operand, which has the description `desc`, repeated to `dims`.
    pub(crate) fn broadcast(self, desc: TensorDesc, dims: &[usize]) -> Result<TensorDesc> {
        if self.per_channel { desc.broadcast_at(1, dims) } else { desc.broadcast_to(dims) }
    }
}

impl Expr<Input> {
    pub(crate) fn input(port: Port) -> Self {
        Self::nth_input(port, 0)
    }

    pub(crate) fn nth_input(port: Port, index: usize) -> Self {
        Self::Tensor(Input { port, index, per_channel: false })
    }

    pub(crate) fn per_channel(port: Port) -> Self {
        Self::Tensor(Input { port, index: 0, per_channel: true })
    }
}

impl<T> Expr<T> {
    pub(crate) fn cast(self, data_type: DataType) -> Self {
        Self::Cast(data_type, Box::new(self))
    }

    /// The type of its first part that has one, given those of its tensors and of [`Self::Fused`].
    pub(crate) fn data_type(
        &self,
        of_tensor: &impl Fn(&T) -> DataType,
        fused: Option<DataType>,
    ) -> Option<DataType> {
        match self {
            Self::Tensor(tensor) => Some(of_tensor(tensor)),
            Self::Cast(data_type, _) | Self::Step(_, data_type) => Some(*data_type),
            Self::Steps(steps) => steps.last()?.data_type(of_tensor, fused),
            Self::Fused => fused,
            Self::Constant(_) | Self::Scalar(_) => None,
            Self::Call(_, arguments) => {
                arguments.iter().find_map(|argument| argument.data_type(of_tensor, fused))
            }
        }
    }

    /// The same tree over other tensors.
    pub(crate) fn try_map<U>(&self, convert: &mut dyn FnMut(&T) -> Result<U>) -> Result<Expr<U>> {
        Ok(match self {
            Self::Tensor(tensor) => Expr::Tensor(convert(tensor)?),
            Self::Fused => Expr::Fused,
            Self::Constant(value) => Expr::Constant(*value),
            Self::Scalar(name) => Expr::Scalar(*name),
            Self::Cast(data_type, inner) => inner.try_map(convert)?.cast(*data_type),
            Self::Call(function, arguments) => {
                let arguments = arguments.iter().map(|argument| argument.try_map(convert));
                Expr::Call(function, arguments.collect::<Result<_>>()?)
            }
            Self::Steps(steps) => {
                Expr::Steps(steps.iter().map(|step| step.try_map(convert)).collect::<Result<_>>()?)
            }
            Self::Step(index, data_type) => Expr::Step(*index, *data_type),
        })
    }

    /// Its tensors, from left to right.
    pub(crate) fn tensors(&self) -> Vec<&T> {
        match self {
            Self::Tensor(tensor) => vec![tensor],
            _ => self.parts().iter().flat_map(Self::tensors).collect(),
        }
    }

    /// Whether `holds` is true of it, or of anything within it.
    pub(crate) fn any(&self, holds: &impl Fn(&Self) -> bool) -> bool {
        holds(self) || self.parts().iter().any(|part| part.any(holds))
    }

    /// Puts what `rule` gives in the place of each outermost part for which it gives something.
    pub(crate) fn replace(&mut self, rule: &mut impl FnMut(&Self) -> Option<Self>) {
        match rule(self) {
            Some(replacement) => *self = replacement,
            None => self.parts_mut().iter_mut().for_each(|part| part.replace(rule)),
        }
    }

    fn parts_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Cast(_, inner) => slice::from_mut(inner),
            Self::Call(_, parts) | Self::Steps(parts) => parts,
            _ => &mut [],
        }
    }

    fn parts(&self) -> &[Self] {
        match self {
            Self::Cast(_, inner) => slice::from_ref(inner),
            Self::Call(_, parts) | Self::Steps(parts) => parts,
            _ => &[],
        }
    }
}

/// As a net prints it: `f32(add(x0, x1)); f32(mul($0, $0))` is the square of a sum.
impl fmt::Debug for Expr<Input> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = Vec::from_iter(self.parts().iter().map(|part| format!("{part:?}")));
        match self {
            Self::Tensor(Input { port, index, per_channel }) => {
                write!(f, "{port:?}{index}{}", if *per_channel { "[channel]" } else { "" })
            }
            Self::Fused => f.write_str("result"),
            Self::Constant(value) => write!(f, "{value:?}"),
            Self::Scalar(Scalar(name)) => f.write_str(name),
            Self::Cast(data_type, _) => write!(f, "{data_type}({})", parts[0]),
            Self::Call(function, _) => write!(f, "{}({})", function.name, parts.join(", ")),
            Self::Steps(_) => f.write_str(&parts.join("; ")),
            Self::Step(index, _) => write!(f, "${index}"),
        }
    }
}

/// The text leaves nothing out, and a function's name is its own, as it is in CUDA.
impl PartialEq for Expr<Input> {
    fn eq(&self, other: &Self) -> bool {
        format!("{self:?}") == format!("{other:?}")
    }
}

impl Eq for Expr<Input> {}

impl Hash for Expr<Input> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        format!("{self:?}").hash(state);
    }
}

impl<T> From<f64> for Expr<T> {
    fn from(value: f64) -> Self {
        Self::Constant(value)
    }
}
