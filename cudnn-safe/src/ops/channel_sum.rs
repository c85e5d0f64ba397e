//! Sums over each channel, which are the gradient of a bias.

use super::reduce::sum_lines;
use crate::{
    error::Result,
    ir::{
        AnyArray, Operation, PortRule, Ports, Recipe, RecipeContext, Signature,
        elementwise::Expr,
        port::{X, Y},
    },
    shape::TensorDesc,
};

/// `y` has the sum of each channel of `x`.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct ChannelSum;

impl Operation for ChannelSum {
    fn signature(&self) -> Signature {
        let ports = vec![PortRule::input(X), PortRule::output(Y, "bias's gradient")];
        Signature { name: "channel_sum", description: "bias's gradient", ports }
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        Ok([(Y, TensorDesc::per_channel(inputs[X].channels("output's gradient")?)?)].into())
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        let x = context.operand(X);
        if x.desc.is_empty() {
            return context.elementwise(Y, &Expr::Constant(0.0));
        }
        let sums = vec![(Expr::Tensor(x), context.operand(Y).per_channel(x.desc.dims())?)];
        Ok(vec![context.recipe(|recipe| sum_lines(recipe, x, sums, 1))?])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        _: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let x = inputs.array(X);
        Ok([(Y, x.channel_sums(|at| x.values[at])?.into())].into())
    }
}
