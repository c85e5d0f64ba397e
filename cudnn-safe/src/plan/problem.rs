//! An operation with its operands and options: the key of a plan.

use std::fmt;

use crate::{Activation, Conv, Pool, Softmax, backend::Operand, describe::Policy};

/// Each variant lists its operands in order, and any scalars after a semicolon.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Op {
    /// x, w, y, then any bias and residual. A gradient takes the place of its tensor.
    Conv(Conv, ConvPass),
    /// x, sums.
    ChannelSum,
    /// x, y.
    Pool(Pool),
    /// x, dy, dx.
    PoolBackward(Pool),
    /// x, y.
    Activation(Activation),
    /// x, dy, dx.
    ActivationBackward(Activation),
    /// x, y.
    Softmax(Softmax),
    /// y, dy, dx.
    SoftmaxBackward(Softmax),
    /// x, y, mask, the generator's state; scale, probability.
    Dropout,
    /// mask, dy, dx; scale.
    DropoutBackward,
    /// x, y, scale, shift, mean, variance; epsilon.
    Norm,
    /// As `Norm`, then the batch's mean and variance; epsilon, momentum.
    NormTraining,
    /// x, dy, scale, mean, variance, dx, dscale, dshift; epsilon.
    NormBackward { training: bool },
    /// w, the new w, the new bias, scale, shift, mean, variance, then any bias; epsilon.
    NormFold(Conv),
    /// a, b, sum; b's factor.
    Add,
    /// x, y; factor.
    Scale,
    /// x; value.
    Fill,
    /// from, to.
    Copy,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum ConvPass {
    Forward { bias: bool, residual: bool },
    Data,
    Filter,
}

impl ConvPass {
    /// The index of the operand that the pass writes.
    pub(super) fn written(self) -> usize {
        match self {
            Self::Data => 0,
            Self::Filter => 1,
            Self::Forward { .. } => 2,
        }
    }
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Problem {
    pub(crate) op: Op,
    pub(crate) operands: Vec<Operand>,
    pub(crate) policy: Policy,
}

impl Problem {
    pub(super) fn is_tuned(&self) -> bool {
        self.tuned_output().is_some()
    }

    /// The index of the output, if this is a problem to tune.
    pub(super) fn tuned_output(&self) -> Option<usize> {
        match self.op {
            _ if self.policy.tuning.is_zero() => None,
            Op::Conv(_, pass) => Some(pass.written()),
            Op::Pool(_) => Some(1),
            Op::PoolBackward(_) => Some(2),
            _ => None,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.op {
            Op::Conv(_, ConvPass::Forward { .. }) => "convolution",
            Op::Conv(_, ConvPass::Data) => "convolution's data gradient",
            Op::Conv(_, ConvPass::Filter) => "convolution's filter gradient",
            Op::ChannelSum => "convolution's bias gradient",
            Op::Pool(_) => "pooling",
            Op::PoolBackward(_) => "pooling's gradient",
            Op::Activation(_) => "activation",
            Op::ActivationBackward(_) => "activation's gradient",
            Op::Softmax(_) => "softmax",
            Op::SoftmaxBackward(_) => "softmax's gradient",
            Op::Dropout => "dropout",
            Op::DropoutBackward => "dropout's gradient",
            Op::Norm | Op::NormTraining => "batch norm",
            Op::NormBackward { .. } => "batch norm's gradient",
            Op::NormFold(_) => "folding a batch norm",
            Op::Add => "addition",
            Op::Scale => "scaling",
            Op::Fill => "filling",
            Op::Copy => "copy",
        })?;
        let operands: Vec<_> = self.operands.iter().map(Operand::to_string).collect();
        write!(f, " ({})", operands.join("; "))
    }
}
