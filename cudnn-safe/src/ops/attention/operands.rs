//! An attention's operands with their heads first, and as the structs of `operands.cuh`.

use super::{
    Attention,
    description::Sizes,
    ports::{BIAS, K, KEY_LENGTHS, LOG_SUM_EXP, MASK, Q, QUERY_LENGTHS, SEED, V},
};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, Port, RecipeBuilder, RecipeContext, Region, Source,
        cudnn::Diagonal,
        elementwise::{MAP, map},
        kernels::RANDOM,
    },
    ops::dropout::{Dropout, GENERATOR},
    shape::{DataType, Layout, TensorDesc},
};

pub(super) static OPERANDS: Source =
    Source { text: include_str!("operands.cuh"), includes: &[&MAP, &RANDOM] };

pub(super) struct Operands<'a> {
    pub(super) attention: Attention,
    pub(super) context: RecipeContext<'a>,
    pub(super) sizes: Sizes,
}

impl<'a> Operands<'a> {
    pub(super) fn new(attention: Attention, context: RecipeContext<'a>) -> Result<Self> {
        let descs = context.operands().map(|(port, region)| (port, region.desc)).collect();
        Ok(Self { attention, context, sizes: attention.sizes(&descs)? })
    }

    pub(super) fn has(&self, port: Port) -> bool {
        self.context.optional(port).is_some()
    }

    pub(super) fn has_empty(&self) -> bool {
        self.context.operands().any(|(_, region)| region.desc.is_empty())
    }

    pub(super) fn has_mask_or_bias(&self) -> bool {
        self.has(MASK) || self.has(BIAS)
    }

    /// Whether it has lengths, or first queries that lie wholly above a causal mask's diagonal.
    pub(super) fn has_padding(&self) -> bool {
        let from_bottom = self.attention.causal == Some(Diagonal::BottomRight);
        self.has(QUERY_LENGTHS)
            || self.has(KEY_LENGTHS)
            || (from_bottom && self.sizes.queries > self.sizes.keys)
    }

    /// The queries, keys, values or output, or the gradient of one.
    pub(super) fn by_head(&self, port: Port) -> Result<Region> {
        let region = self.context.operand(port);
        Ok(region.view(self.attention.reorder(region.desc)?))
    }

    /// The mask or the bias, with an element for each score.
    pub(super) fn over_scores(&self, port: Port) -> Result<Option<Region>> {
        self.broadcast(port, |desc| desc.broadcast_to(&self.sizes.scores()))
    }

    /// As rows of one element.
    pub(super) fn log_sum_exp(&self) -> Result<Option<Region>> {
        self.broadcast(LOG_SUM_EXP, |desc| desc.broadcast_at(0, &self.sizes.per_query(1)))
    }

    /// The dropout and its seed, unless it drops nothing.
    pub(super) fn dropout(&self) -> Option<(Dropout, Region)> {
        let dropout = self.attention.dropout.filter(|dropout| dropout.probability.0 > 0.0);
        dropout.zip(self.context.optional(SEED))
    }

    /// The first step of a forward pass with dropout.
    pub(super) fn reseed(&self, recipe: &mut RecipeBuilder) {
        if let Some(generator) = self.context.optional(GENERATOR) {
            let arguments = Arguments::new()
                .output("generator", generator)
                .output("seed", self.context.operand(SEED))
                .size("draws", self.sizes.draws());
            recipe.kernel(map(("i32", 1), 1, &Code::new(&OPERANDS, "Reseed".into()), arguments));
        }
    }

    /// A `Matrices` for each of the inputs `ports`, after `arguments`.
    pub(super) fn inputs(&self, arguments: Arguments, ports: &[Port]) -> Result<Arguments> {
        ports.iter().try_fold(arguments, |arguments, &port| {
            Ok(arguments.nested(port.0, matrices(self.by_head(port)?, false)))
        })
    }

    /// A `Matrices` for each of the queries, the keys, the values, the bias and the mask.
    pub(super) fn score_inputs(&self) -> Result<Arguments> {
        let mut arguments = self.inputs(Arguments::new(), &[Q, K, V])?;
        for (port, data_type) in [(BIAS, self.context.operand(Q).data_type), (MASK, DataType::Bool)]
        {
            let x = or_null(self.over_scores(port)?, data_type)?;
            arguments = arguments.nested(port.0, matrices(x, false));
        }
        Ok(arguments)
    }

    /// A `Matrices`, which is null in inference.
    pub(super) fn log_sum_exp_rows(&self, written: bool) -> Result<Arguments> {
        let data_type = self.context.operand(Q).data_type.wide();
        Ok(matrices(or_null(self.log_sum_exp()?, data_type)?, written))
    }

    /// A `Reaches`.
    pub(super) fn reaches(&self) -> Result<Arguments> {
        let lengths = |port, most| -> Result<_> {
            let lengths = or_null(self.context.optional(port), DataType::I32)?;
            Ok(Arguments::new()
                .untyped("data", lengths.buffer(false))
                .size("stride", lengths.desc.strides()[0])
                .size("bytes", lengths.data_type.bytes())
                .size("most", most))
        };
        let causal = self.attention.causal;
        Ok(Arguments::new()
            .nested("queries", lengths(QUERY_LENGTHS, self.sizes.queries)?)
            .nested("keys", lengths(KEY_LENGTHS, self.sizes.keys)?)
            .size("causal", causal.is_some().into())
            .size("bottom_right", (causal == Some(Diagonal::BottomRight)).into()))
    }

    fn broadcast(
        &self,
        port: Port,
        broadcast: impl FnOnce(TensorDesc) -> Result<TensorDesc>,
    ) -> Result<Option<Region>> {
        self.context.optional(port).map(|x| Ok(x.view(broadcast(x.desc)?))).transpose()
    }
}

/// A `Matrices`.
pub(super) fn matrices(x: Region, written: bool) -> Arguments {
    Arguments::new()
        .tensor("data", x, written)
        .array("strides", x.desc.strides().iter().copied(), Arguments::size)
        .size("rows", x.desc.dims()[2])
        .size("width", x.desc.dims()[3])
}

/// What a kernel is given for an operand that may be absent.
pub(super) fn or_null(x: Option<Region>, data_type: DataType) -> Result<Region> {
    Ok(x.unwrap_or(Region::null(TensorDesc::new([1; 4], Layout::ChannelsFirst)?, data_type)))
}

/// Whether each row is contiguous, and is made of whole, aligned runs of `lanes` elements.
pub(super) fn has_aligned_rows(x: Region, lanes: usize) -> bool {
    let (dims, strides) = (x.desc.dims(), x.desc.strides());
    x.aligned
        && strides[3] == 1
        && dims[3].is_multiple_of(lanes)
        && (0..3).all(|dim| dims[dim] == 1 || strides[dim].is_multiple_of(lanes))
}
