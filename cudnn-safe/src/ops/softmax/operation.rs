//! Softmax and its gradient as operations.

use super::{Softmax, recipes, reference};
use crate::{
    error::Result,
    ir::{
        AnyArray, Backward, Operation, PortRule, Ports, Recipe, RecipeContext, Signature, Value,
        port::{DX, DY, X, Y},
        public_operation,
    },
    shape::TensorDesc,
};

public_operation!(Softmax);

impl Operation for Softmax {
    fn signature(&self) -> Signature {
        let ports = vec![PortRule::input(X), PortRule::output(Y, "softmax's output")];
        Signature { name: "softmax", description: "softmax", ports }
    }

    fn attributes(&self) -> Vec<String> {
        [format!("dim: {}", self.dim)].into_iter().chain(self.log.then(|| "log".into())).collect()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        self.check(inputs[X])?;
        Ok([(Y, inputs[X])].into())
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        Ok(vec![recipes::forward(context, *self)?])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        _: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        Ok([(Y, reference::softmax(*self, &inputs.array(X))?.into())].into())
    }

    fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
        let inputs = [(Y, node.outputs[Y]), (DY, node.dy)];
        Ok([(X, node.add(SoftmaxBackward(*self), inputs)?[DX])].into())
    }
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct SoftmaxBackward(pub(super) Softmax);

impl Operation for SoftmaxBackward {
    fn signature(&self) -> Signature {
        let ports =
            vec![PortRule::input(Y), PortRule::input(DY), PortRule::output(DX, "input's gradient")];
        Signature { name: "softmax_backward", description: "softmax's gradient", ports }
    }

    fn attributes(&self) -> Vec<String> {
        self.0.attributes()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        self.0.check(inputs[Y])?;
        inputs[DY].require("output's gradient", inputs[Y].dims())?;
        Ok([(DX, inputs[Y])].into())
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        Ok(vec![recipes::reduction(context, self.0, "SoftmaxBackward", &[Y, DY], DX)?])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        _: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let dx = reference::softmax_backward(self.0, &inputs.array(Y), &inputs.array(DY))?;
        Ok([(DX, dx.into())].into())
    }
}
