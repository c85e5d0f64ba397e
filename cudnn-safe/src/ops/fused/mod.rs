//! Elementwise operations that the compiler has joined into one kernel.

#[cfg(test)]
pub(super) mod tests;

use crate::{
    error::Result,
    ir::{
        AnyArray, Operation, PortRule, Ports, Recipe, RecipeContext, Scalars, Signature,
        elementwise::{Expr, Input, evaluate},
        kernels::lines::elementwise_by_channel,
        port::{X, Y},
    },
    shape::{TensorDesc, TensorType},
};

/// An expression over any number of operands `x`, which broadcast to its output as in NumPy.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Fused {
    /// Its numbers are constants, which are part of the plan but not of the kernel.
    pub(crate) expr: Expr<Input>,
    pub(crate) output: TensorType,
}

impl Operation for Fused {
    fn signature(&self) -> Signature {
        let y = PortRule::output(Y, "output").of_type(self.output.data_type);
        let ports = vec![PortRule::input(X).mixed(), y];
        Signature { name: "fused", description: "fused elementwise function", ports }
    }

    fn attributes(&self) -> Vec<String> {
        vec![format!("{:?}", self.expr)]
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        let y = self.output.desc;
        inputs.values().try_for_each(|x| x.broadcast_to(y.dims()).map(drop))?;
        Ok([(Y, y)].into())
    }

    fn elementwise(&self, _: &Ports<TensorType>) -> Option<Expr<Input>> {
        Some(self.expr.clone())
    }

    fn resize(&mut self, _: &Ports<TensorDesc>, resize: &mut dyn FnMut(&mut TensorDesc)) {
        resize(&mut self.output.desc);
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        elementwise_by_channel(context, Y, &self.expr)
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        Ok([(Y, evaluate(&self.expr, inputs, &Scalars::default(), outputs[Y])?)].into())
    }
}
