//! A recurrent network on cuDNN: its limits, its algorithms, and its weight space.

use super::{
    description::{Rnn, RnnDirection},
    ports::{DWEIGHTS, FIRST, FIRST_GRADIENTS, LAST, LAST_GRADIENTS, LENGTHS, WEIGHTS},
    staging::{Staging, copy_or_zero},
};
use crate::{
    error::Result,
    ir::{
        Port, Recipe, RecipeBuilder, RecipeContext, Region, Step,
        cudnn::{
            LegacyCall,
            legacy::{Cell, RnnAlgorithm, RnnCall, RnnGradientTensors, RnnShape},
            limits,
        },
        elementwise::Expr,
        port::{DX, DY, X, Y},
    },
    shape::{DataType, Layout},
};

/// cuDNN refuses more steps. More sequences could overflow a dimension of its grids.
const MAX_STEPS_OR_BATCH: usize = 65_535;

pub(super) fn recipes(context: RecipeContext, rnn: &Rnn, shape: RnnShape) -> Result<Vec<Recipe>> {
    require_within_limits(context, rnn, shape)?;
    let element = match context.operand(X).data_type {
        DataType::Bf16 if context.device.architecture < 80 => DataType::F32,
        element => element,
    };
    let on_cudnn = OnCudnn {
        staging: Staging { context, rnn, shape, element },
        backward: context.optional(DY).is_some(),
        padded: rnn.lengths.iter().any(|lengths| lengths.iter().any(|&steps| steps < shape.steps)),
    };
    let algorithms = on_cudnn.persistent().into_iter().chain([RnnAlgorithm::Standard]);
    algorithms.map(|algorithm| context.recipe(|recipe| on_cudnn.write(recipe, algorithm))).collect()
}

fn require_within_limits(context: RecipeContext, rnn: &Rnn, shape: RnnShape) -> Result<()> {
    let RnnShape { steps, batch, input, hidden, .. } = shape;
    let lengths = rnn.lengths.as_deref().unwrap_or_default();
    for (holds, otherwise) in [
        (context.optional(LENGTHS).is_none(), "the lengths are in a tensor"),
        (!lengths.contains(&0), "a length is zero"),
        (![steps, batch, input, hidden].contains(&0), "a dimension is zero"),
        (steps.max(batch) <= MAX_STEPS_OR_BATCH, "there are over 65,535 steps or sequences"),
        (rnn.direction != RnnDirection::Reverse, "the only direction is the reverse one"),
        (rnn.linear_before_reset, "the reset gate comes before the linear layer"),
    ] {
        limits::require(holds, format_args!("{otherwise}"))?;
    }
    // At each step, the reserve space keeps each pass's gates and its two states.
    let kept = shape.passes() * (shape.gate_rows() + 2 * hidden);
    limits::packed(&[steps, batch, kept.max(input)], Layout::ChannelsFirst).map(drop)
}

struct OnCudnn<'a> {
    staging: Staging<'a>,
    backward: bool,
    /// Whether some sequence ends early.
    padded: bool,
}

impl OnCudnn<'_> {
    /// A persistent algorithm, where PyTorch takes one. Elsewhere they are slower, or cuDNN
    /// refuses them only once they are launched. Their activations keep about four digits.
    fn persistent(&self) -> Option<RnnAlgorithm> {
        let Staging { context: RecipeContext { device, policy, .. }, shape, element, .. } =
            self.staging;
        let may_round = element == DataType::F16 || (element == DataType::F32 && policy.tf32);
        if self.padded || !may_round {
            return None;
        }
        let [forward, backward] = if shape.cell.gates() == 1 { [384, 256] } else { [192, 128] };
        if device.architecture >= 60
            && shape.hidden <= if self.backward { backward } else { forward }
        {
            return Some(RnnAlgorithm::PersistentSmall);
        }
        let large_gpu = matches!(device.architecture, 80 | 90) && device.multiprocessors >= 98;
        let one_lstm = (element, shape.cell, shape.passes()) == (DataType::F16, Cell::Lstm, 1);
        let tiles = |size: usize, tile, most| size.is_multiple_of(tile) && size <= most;
        let sizes = tiles(shape.hidden, 128, 1024) && tiles(shape.batch, 8, 128);
        (large_gpu && one_lstm && sizes && shape.input.is_multiple_of(128))
            .then_some(RnnAlgorithm::Persistent)
    }

    fn write(&self, recipe: &mut RecipeBuilder, algorithm: RnnAlgorithm) -> Result<()> {
        let staging @ Staging { context, rnn, shape, element } = self.staging;
        let call = RnnCall {
            shape,
            algorithm,
            tf32: context.policy.tf32,
            lengths: rnn.lengths.clone(),
            weights: self.weight_space(recipe)?,
            x: staging.input_sequences(recipe, X)?,
            first: staging.input_state(recipe, FIRST)?,
            y: match self.backward {
                true => recipe.scratch(shape.sequences(shape.output())?, element),
                false => self.output_sequences(recipe, Y)?,
            },
            last: staging.output_state(recipe, LAST)?,
            gradients: self.backward.then(|| self.gradients(recipe)).transpose()?,
        };
        recipe.step(Step::Legacy(Box::new(LegacyCall::Rnn(call))));
        Ok(())
    }

    fn weight_space(&self, recipe: &mut RecipeBuilder) -> Result<Region> {
        let Staging { context, shape, element, .. } = self.staging;
        let space = recipe.scratch(shape.weight_space()?, element);
        for pass in 0..shape.passes() {
            for (port, part) in WEIGHTS.into_iter().zip(shape.weights(pass)?) {
                copy_or_zero(recipe, context.variadic(port).nth(pass), space.part(part))?;
            }
        }
        Ok(space)
    }

    fn gradients(&self, recipe: &mut RecipeBuilder) -> Result<RnnGradientTensors> {
        let staging @ Staging { context, shape, element, .. } = self.staging;
        let space = shape.weight_space()?;
        let weights = context.optional(DWEIGHTS).map(|dw| recipe.stage_output(dw, space, element));
        weights.map_or(Ok(()), |weights| recipe.assign(weights, &Expr::Constant(0.0)))?;
        Ok(RnnGradientTensors {
            y: staging.input_sequences(recipe, DY)?,
            last: staging.input_state(recipe, LAST_GRADIENTS)?,
            x: self.output_sequences(recipe, DX)?,
            first: staging.output_state(recipe, FIRST_GRADIENTS)?,
            weights,
        })
    }

    /// cuDNN promises to fill the padding of `y` alone, and not that of `dx`.
    fn output_sequences(&self, recipe: &mut RecipeBuilder, port: Port) -> Result<Region> {
        let sequences = self.staging.output_sequences(recipe, port)?;
        if self.padded {
            recipe.assign(sequences, &Expr::Constant(0.0))?;
        }
        Ok(sequences)
    }
}
