//! Attention on cuDNN's fused engines, with the operands brought into the form that they take.

mod support;

pub(super) use self::support::DEPTH_STEP;
use self::support::Form;
use super::{
    operands::{OPERANDS, Operands, has_aligned_rows, matrices},
    ports::{BIAS, DK, DQ, DV, K, KEY_LENGTHS, MASK, Q, QUERY_LENGTHS, V},
};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, Port, Recipe, RecipeBuilder, Region, Source, Step, cuda_type,
        cudnn::{DropoutMask, FusedAttention, FusedGradient, limits},
        elementwise::{Expr, lanes_dividing, map, max_lanes},
        index_type,
        port::{DY, Y},
    },
    shape::{DataType, Layout, TensorDesc},
};

static AROUND: Source = Source { text: include_str!("around.cu"), includes: &[&OPERANDS] };

/// A recipe for each form, or the limit that the attention is past. No operand is empty.
pub(super) fn recipes(operands: &Operands) -> Result<Vec<Recipe>> {
    let data_type = operands.context.operand(Q).data_type;
    let recipe = |form| {
        operands.context.recipe(|recipe| Staging { operands, recipe, data_type }.write(form))
    };
    support::forms(operands)?.into_iter().map(recipe).collect()
}

struct Staging<'a, 'b> {
    operands: &'a Operands<'a>,
    recipe: &'a mut RecipeBuilder<'b>,
    data_type: DataType,
}

impl Staging<'_, '_> {
    fn write(mut self, Form { causal, with_lengths, hidden_score }: Form) -> Result<()> {
        let (operands, backward) = (self.operands, self.operands.has(DQ));
        operands.reseed(self.recipe);
        let attention = FusedAttention {
            q: self.input(Q)?,
            k: self.input(K)?,
            v: self.input(V)?,
            y: if backward { self.unscaled_output() } else { self.output(Y) }?,
            log_sum_exp: self.log_sum_exp(backward)?,
            scale: operands.attention.scale_for(operands.sizes),
            bias: self.bias(backward)?,
            lengths: with_lengths.then(|| self.lengths()).transpose()?,
            causal,
            hidden_score,
            dropout: self.dropout()?,
            gradient: backward.then(|| self.gradient()).transpose()?,
        };
        self.recipe.step(Step::Cudnn(attention.graph()?));
        if operands.has_padding() { self.fill_padding(attention) } else { Ok(()) }
    }

    fn input(&mut self, port: Port) -> Result<Region> {
        let region = self.operands.by_head(port)?;
        match in_place(region) {
            Some(region) => Ok(region),
            None => self.recipe.stage_input(region, padded(region)?, self.data_type),
        }
    }

    fn output(&mut self, port: Port) -> Result<Region> {
        let region = self.operands.by_head(port)?;
        Ok(match in_place(region) {
            Some(region) => region,
            None => self.recipe.stage_output(region, padded(region)?, self.data_type),
        })
    }

    /// The output without dropout's scale. The gradient's graph has a factor for that, which
    /// cuDNN 9.19 ignores when the mask is a tensor.
    fn unscaled_output(&mut self) -> Result<Region> {
        let y = self.input(Y)?;
        let Some((dropout, _)) = self.operands.dropout() else { return Ok(y) };
        let unscaled = self.recipe.scratch(packed(y.desc.dims())?, self.data_type);
        self.recipe.assign(unscaled, &(Expr::Tensor(y) * dropout.scale().recip()))?;
        Ok(unscaled)
    }

    /// Packed. A gradient gets 0 for a row that sees no key, whose −∞ would give NaN.
    fn log_sum_exp(&mut self, backward: bool) -> Result<Option<Region>> {
        let Some(region) = self.operands.log_sum_exp()? else { return Ok(None) };
        let desc = packed(region.desc.dims())?;
        Ok(Some(if !backward {
            self.recipe.stage_output(region, desc, DataType::F32)
        } else if self.operands.has_padding() || self.operands.has_mask_or_bias() {
            let (staged, logs) = (self.recipe.scratch(desc, DataType::F32), Expr::Tensor(region));
            let finite = logs.clone().if_else(logs.not_equal(f64::NEG_INFINITY), 0.0);
            self.recipe.assign(staged, &finite).map(|()| staged)?
        } else {
            self.recipe.stage_input(region, desc, DataType::F32)?
        }))
    }

    /// The mask and the bias as one tensor. It is written out along the keys, and for a gradient
    /// along the queries too, or cuDNN 9.14 and 9.19 give wrong values with no error.
    fn bias(&mut self, backward: bool) -> Result<Option<Region>> {
        let mut given = [self.operands.over_scores(BIAS)?, self.operands.over_scores(MASK)?];
        for dim in 0..if backward { 2 } else { 3 } {
            if given.iter().flatten().all(|x| x.desc.strides()[dim] == 0) {
                for x in given.iter_mut().flatten() {
                    *x = x.narrow(dim, 0..1)?;
                }
            }
        }
        let [bias, mask] = given;
        let Some(desc) = bias.or(mask).map(|x| packed(x.desc.dims())).transpose()? else {
            return Ok(None);
        };
        let Some(mask) = mask else {
            return bias
                .map(|bias| self.recipe.stage_input(bias, desc, self.data_type))
                .transpose();
        };
        let seen = bias.map_or(Expr::Constant(0.0).cast(self.data_type), Expr::Tensor);
        let staged = self.recipe.scratch(desc, self.data_type);
        self.recipe.assign(staged, &seen.if_else(Expr::Tensor(mask), f64::NEG_INFINITY))?;
        Ok(Some(staged))
    }

    /// Each is from 1 to its dimension. A batch of length 0 is [filled](Self::fill_padding) later.
    fn lengths(&mut self) -> Result<[Region; 2]> {
        let sizes = self.operands.sizes;
        let desc = packed(&[sizes.batch, 1, 1, 1])?;
        let mut clamped = |port, most: usize| -> Result<_> {
            let (staged, most) = (self.recipe.scratch(desc, DataType::I32), most as f64);
            let expr = match self.operands.context.optional(port) {
                Some(given) => Expr::Tensor(given).maximum(1.0).minimum(most),
                None => Expr::Constant(most),
            };
            self.recipe.assign(staged.view(packed(&[sizes.batch])?), &expr).map(|()| staged)
        };
        Ok([clamped(QUERY_LENGTHS, sizes.queries)?, clamped(KEY_LENGTHS, sizes.keys)?])
    }

    fn dropout(&mut self) -> Result<Option<DropoutMask>> {
        let Some((dropout, seed)) = self.operands.dropout() else { return Ok(None) };
        let kept = self.recipe.scratch(packed(&self.operands.sizes.scores())?, self.data_type);
        let arguments = Arguments::new()
            .output("kept", kept)
            .input("seed", seed)
            .real("probability", dropout.probability.0);
        self.map("DrawMask", kept, max_lanes(self.data_type), arguments);
        Ok(Some(DropoutMask { kept, scale: dropout.scale() }))
    }

    fn gradient(&mut self) -> Result<FusedGradient> {
        let (sizes, dq) = (self.operands.sizes, self.output(DQ)?);
        let dq_sums = if self.operands.context.policy.deterministic {
            // The engines must then index the gradients of all the scores.
            packed(&sizes.scores()).map(|_| None)?
        } else {
            Some(self.recipe.scratch(packed(dq.desc.dims())?, DataType::F32))
        };
        Ok(FusedGradient {
            dy: self.input(DY)?,
            dq,
            dk: self.output(DK)?,
            dv: self.output(DV)?,
            row_products: self.recipe.scratch(packed(&sizes.per_query(1))?, DataType::F32),
            dq_sums,
        })
    }

    fn fill_padding(&mut self, attention: FusedAttention) -> Result<()> {
        // Each output, whether its rows are keys, and its value in padding.
        let outputs = match attention.gradient {
            Some(FusedGradient { dq, dk, dv, .. }) => {
                vec![(dq, false, 0.0), (dk, true, 0.0), (dv, true, 0.0)]
            }
            None => {
                let logs = attention.log_sum_exp.map(|logs| (logs, false, f64::NEG_INFINITY));
                [(attention.y, false, 0.0)].into_iter().chain(logs).collect()
            }
        };
        for (x, by_key, value) in outputs {
            let dims = x.desc.dims();
            let arguments = Arguments::new()
                .nested("x", matrices(x, true))
                .divisor("width", dims[3])
                .divisor("rows", dims[2])
                .divisor("heads", dims[1])
                .nested("reaches", self.operands.reaches()?)
                .size("by_key", by_key.into())
                .real("value", value);
            self.map("FillPadding", x, lanes_dividing(dims[3], max_lanes(x.data_type)), arguments);
        }
        Ok(())
    }

    /// Applies a kernel of `around.cu` to the elements of `x`.
    fn map(&mut self, name: &str, x: Region, lanes: usize, arguments: Arguments) {
        let code = Code::new(&AROUND, format!("{name}<{}>", cuda_type(x.data_type)));
        self.recipe.kernel(map((index_type([x]), x.desc.len()), lanes, &code, arguments));
    }
}

/// The tensor as cuDNN is to be told of it, if it can be used where it lies. cuDNN does not check
/// the alignment, and is silently wrong without it.
fn in_place(x: Region) -> Option<Region> {
    // This refuses a broadcast, and gives a dimension of size 1 an aligned stride.
    let desc = TensorDesc::strided(x.desc.dims(), x.desc.strides()).ok()?;
    (has_aligned_rows(x, DEPTH_STEP) && limits::can_index(desc.span())).then(|| x.view(desc))
}

/// Packed, with zeros after each row until it is aligned.
fn padded(x: Region) -> Result<TensorDesc> {
    let mut dims = x.desc.dims().to_vec();
    dims[3] = dims[3].next_multiple_of(DEPTH_STEP);
    packed(&dims)
}

fn packed(dims: &[usize]) -> Result<TensorDesc> {
    limits::packed(dims, Layout::ChannelsFirst)
}
