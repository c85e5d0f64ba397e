//! A step as it would be if the model's inputs had other sizes.
//!
//! Nothing says which of its dimensions follow those sizes, so each that could is tried. The
//! operation then refuses the ones that its weights fix.

use std::{iter, ops::Range};

use crate::{
    error::{Result, ensure},
    ir::{Access, AnyOperation, Operand, Ports, Problem},
    ops::attention::Attention,
    shape::{Layout, TensorDesc},
};

/// The most elements that a resized tensor may have.
const MOST_ELEMENTS: usize = 1 << 27;

#[derive(Clone, Eq, Hash, PartialEq)]
pub(in crate::compile) struct Resizable {
    pub(super) problem: Problem,
    /// For each operand, whether its shape may follow those of the inputs.
    pub(super) varies: Vec<bool>,
}

impl Resizable {
    pub(super) fn is_huge(&self) -> bool {
        iter::zip(self.problem.operands.values(), &self.varies)
            .any(|(x, &varies)| varies && x.desc.len() > MOST_ELEMENTS)
    }

    /// The tensor whose sizes the others follow. It is usually the first of the largest inputs.
    fn lead(&self) -> Option<TensorDesc> {
        let (Problem { operation, operands, .. }, mut own) = (&self.problem, None);
        operation.resized(&operands.map(|x| x.desc), |desc| own = own.or(Some(*desc)));
        let written = Vec::from_iter(self.problem.written());
        let inputs = (0..self.varies.len()).filter(|at| self.varies[*at] && !written.contains(at));
        own.or_else(|| {
            inputs.map(|at| operands.as_slice()[at].1.desc).rev().max_by_key(TensorDesc::len)
        })
    }

    pub(super) fn is_of_images(&self) -> bool {
        let written = self.problem.written().map(|at| self.problem.operands.as_slice()[at].1.desc);
        written.chain(self.lead()).any(|x| x.layout() == Layout::ChannelsLast)
    }

    /// The dimensions that may be an image's sides or a sequence's length, in groups that vary
    /// together. They come after the channels, or else before the heads or the features.
    pub(super) fn sides(&self) -> Vec<Range<usize>> {
        let Some(lead) = self.lead() else { return Vec::new() };
        let last = lead.rank().saturating_sub(1);
        let (is_attention, is_image) =
            (self.problem.operation.is::<Attention>(), self.is_of_images());
        let after_channels = 2..if is_attention { last } else { lead.rank() };
        let before_features =
            [1..2, 1..last.max(2)].into_iter().filter(|_| !is_attention && !is_image);
        let groups = iter::once(after_channels).chain(before_features);
        groups.filter(|dims| dims.clone().any(|dim| lead.dims().get(dim) > Some(&1))).collect()
    }

    /// With `last` for the last of the lead's `dims`, and `others` for those before. `None` if the
    /// operation does not allow that.
    pub(super) fn scaled(&self, dims: Range<usize>, [others, last]: [usize; 2]) -> Option<Self> {
        let lead = self.lead().filter(|lead| !lead.is_empty())?;
        let ratio =
            |(dim, &old): (usize, &usize)| match dims.contains(&dim) && (old > 1 || dim == 0) {
                true => [if dim + 1 == dims.end { last } else { others }, old],
                false => [1, 1],
            };
        let scaling = Scaling(lead.dims().iter().enumerate().map(ratio).collect());
        let step =
            Self { problem: self.problem_after(&scaling).ok()?, varies: self.varies.clone() };
        (!step.is_huge() && step.problem.check().is_ok()).then_some(step)
    }

    fn problem_after(&self, scaling: &Scaling) -> Result<Problem> {
        let operation = scaling.operation(&self.problem)?;
        let signature = operation.get().signature();
        let is_output = |port| signature.rule(port).access == Access::Output;
        let scale = |(&(port, x), &varies): (&(_, Operand), &bool)| {
            let desc = if varies && !is_output(port) { scaling.desc(x.desc)? } else { x.desc };
            Ok((port, Operand { desc, ..x }))
        };
        let operands = self.problem.operands.iter().zip(&self.varies).map(scale);
        let operands = operands.collect::<Result<Ports<_>>>()?;

        let inputs = operands.iter().filter(|(port, _)| !is_output(*port));
        let inputs = inputs.map(|(port, x)| (*port, x.tensor_type())).collect();
        let outputs = operation.get().infer(&inputs)?;
        let follow = |(port, y): (_, Operand)| match outputs.get(port) {
            Some(new) => Ok((port, Operand { desc: with_dims(y.desc, new.desc.dims())?, ..y })),
            None => Ok((port, y)),
        };
        let operands = operands.into_iter().map(follow).collect::<Result<_>>()?;
        Ok(Problem { operation, operands, policy: self.problem.policy })
    }
}

/// The numerator and the denominator of a factor for each dimension.
struct Scaling(Vec<[usize; 2]>);

impl Scaling {
    /// A dimension that is broadcast stays so.
    fn desc(&self, desc: TensorDesc) -> Result<TensorDesc> {
        let mut dims = desc.dims().to_vec();
        for (size, &[new, old]) in iter::zip(&mut dims, &self.0) {
            if *size > 1 || old == 1 {
                *size = (*size * new).div_ceil(old);
            }
        }
        with_dims(desc, &dims)
    }

    fn operation(&self, Problem { operation, operands, .. }: &Problem) -> Result<AnyOperation> {
        let mut outcome = Ok(());
        let resized = operation.resized(&operands.map(|x| x.desc), |desc| match self.desc(*desc) {
            Ok(new) => *desc = new,
            Err(error) => outcome = Err(error),
        });
        outcome.map(|()| resized)
    }
}

/// It keeps the order of `desc` in memory, its broadcasts, and the proportion of any gaps.
pub(super) fn with_dims(desc: TensorDesc, dims: &[usize]) -> Result<TensorDesc> {
    let packed = TensorDesc::new(dims, desc.layout())?;
    if desc.is_packed(desc.layout()) || dims.len() != desc.rank() {
        return Ok(packed);
    }
    let (mut strides, mut old_span, mut span) = (vec![0; dims.len()], 1, 1_usize);
    for dim in desc.memory_order().into_iter().rev() {
        let (size, stride) = (desc.dims()[dim], desc.strides()[dim]);
        if size <= 1 {
            (strides[dim], span) = (span, span.saturating_mul(dims[dim]));
        } else if stride > 0 {
            strides[dim] = stride.saturating_mul(span).div_ceil(old_span);
            (old_span, span) = (stride * size, strides[dim].saturating_mul(dims[dim]));
        }
    }
    ensure!(span <= 8 * MOST_ELEMENTS, "{desc:?} is too large as {dims:?}");
    TensorDesc::with_strides(dims, &strides)
}
