//! A random net as plain data, and the blocks that it is made of.

use cudnn_safe::{AnyArray, CompileOptions, Net, net::Value};
use serde::{Deserialize, Serialize};

use super::{
    builder::{Builder, Jitter},
    norms, pointwise, products, shapes,
};
use crate::{draw::Draw, element::ElementType};

/// A block takes a value of any shape, and gives one.
type Block = fn(&Builder, Value) -> Value;

/// Each with how often it is drawn.
const BLOCKS: &[(u32, &str, Block)] = &[
    (8, "activation", pointwise::activation),
    (12, "arithmetic", pointwise::arithmetic),
    (3, "choice", pointwise::choice),
    (1, "dropout", pointwise::dropout),
    (2, "repeated", pointwise::repeated),
    (5, "residual", pointwise::residual),
    (2, "widened", pointwise::widened),
    (2, "change_layout", shapes::change_layout),
    (4, "concat", shapes::concat),
    (2, "expand", shapes::expand),
    (1, "pad", shapes::pad),
    (4, "permute", shapes::permute),
    (4, "reshape", shapes::reshape),
    (3, "slice", shapes::slice),
    (3, "halves", shapes::halves),
    (3, "batch_norm", norms::batch_norm),
    (6, "norm", norms::norm),
    (3, "pool", norms::pool),
    (4, "reduction", norms::reduction),
    (3, "softmax", norms::softmax),
    (3, "attention", products::attention),
    (2, "bottleneck", products::bottleneck),
    (1, "branches", products::branches),
    (2, "channel_mixer", products::channel_mixer),
    (8, "conv", products::conv),
    (2, "dense_block", products::dense_block),
    (6, "linear", products::linear),
    (2, "squeeze_excitation", products::squeeze_excitation),
    (2, "stem", products::stem),
    (2, "transition", products::transition),
];

/// A step on a larger value is left out, which keeps the interpreter quick.
const MOST_ELEMENTS: usize = 1024;

/// Any of its steps can be removed, and any number lowered.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Network {
    /// Those of the first input.
    pub(super) dims: Vec<usize>,
    pub(super) steps: Vec<Step>,
    /// Whether the gradients of the last result are outputs too.
    pub(super) backward: bool,
    /// A pass that is switched off.
    pub(super) skipped: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(super) struct Step {
    block: String,
    /// How many results before the latest its input is.
    back: usize,
    seed: u64,
    is_output: bool,
}

/// A net, with an array for each input and each state.
pub(super) struct Built {
    pub(super) net: Net,
    pub(super) arrays: Vec<(String, AnyArray)>,
    /// The indices of the arrays whose gradients are the last outputs, if there are any.
    #[cfg(test)]
    pub(super) varying: Vec<usize>,
}

impl Network {
    pub(super) fn draw(draw: &mut Draw) -> Self {
        let sizes: [&[usize]; 4] = [&[1, 2], &[3, 4, 8, 8], &[1, 2, 3, 4], &[2, 4, 5]];
        let dims = sizes.map(|sizes| draw.one_of(sizes)).into();
        let steps = (0..=draw.below(10)).map(|_| Step::draw(draw)).collect();
        let skipped = draw.chance(0.2).then(|| draw.one_of(&CompileOptions::passes()).into());
        Self { dims, steps, backward: draw.chance(0.25), skipped }
    }

    pub(super) fn build(&self, element: ElementType, jitter: Jitter) -> Built {
        let b = Builder::new(element, self.backward, jitter);
        let dims = Vec::from_iter(self.dims.iter().map(|&size| size.max(1)));
        let mut last = b.input(if dims.is_empty() { &[1] } else { &dims });
        b.results.borrow_mut().push(last);
        for step in &self.steps {
            let x = b.results.borrow().iter().rev().nth(step.back).copied().unwrap_or(last);
            let block = BLOCKS.iter().find(|(_, name, _)| *name == step.block);
            let is_small = b.dims(x).iter().product::<usize>() <= MOST_ELEMENTS;
            let Some((.., block)) = block.filter(|_| is_small) else { continue };
            // A branch that nothing joins would otherwise be dead.
            if step.is_output {
                b.output(last);
            }
            b.reseed(step.seed);
            last = block(&b, x);
            b.results.borrow_mut().push(last);
        }
        b.output(last);
        let varying = b.varying.take();
        if self.backward {
            let (values, dy) =
                (Vec::from_iter(varying.iter().map(|x| x.1)), b.input(&b.dims(last)));
            let gradients = b.net.borrow_mut().gradients(last, dy, &values).unwrap();
            gradients.into_iter().for_each(|gradient| b.output(gradient));
        }
        Built {
            net: b.net.into_inner(),
            arrays: b.arrays.into_inner(),
            #[cfg(test)]
            varying: varying.into_iter().map(|(index, _)| index).collect(),
        }
    }
}

impl Step {
    fn draw(draw: &mut Draw) -> Self {
        let names = Vec::from_iter(BLOCKS.iter().map(|&(odds, name, _)| (odds, name)));
        let back = draw.weighted(&[(16, 0), (2, 1), (1, 2), (1, 4)]);
        let is_output = draw.chance(if back > 0 { 0.8 } else { 0.1 });
        Self { block: draw.weighted(&names).into(), back, seed: draw.seed(), is_output }
    }
}
