//! An activation and its gradient as operations.

use super::{Activation, recipes::recipes};
use crate::{
    error::Result,
    ir::{
        AnyArray, Backward, Operation, PortRule, Ports, Recipe, RecipeContext, Scalars, Signature,
        Value,
        elementwise::{Expr, Input, evaluate},
        port::{DX, DY, X, Y},
        public_operation,
    },
    shape::{TensorDesc, TensorType},
};

public_operation!(Activation);

impl Operation for Activation {
    fn signature(&self) -> Signature {
        let ports = vec![PortRule::input(X), PortRule::output(Y, "activation's output")];
        Signature { name: "activation", description: "activation", ports }
    }

    fn attributes(&self) -> Vec<String> {
        vec![format!("{self:?}")]
    }

    fn validate(&self) -> Result<()> {
        self.check()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        Ok([(Y, inputs[X])].into())
    }

    fn elementwise(&self, _: &Ports<TensorType>) -> Option<Expr<Input>> {
        Some(self.expr(Expr::input(X)))
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        let expr = self.expr(Expr::input(X));
        match *self {
            // With a slope of zero, cuDNN turns −∞ into zero where PyTorch gives NaN.
            Self::LeakyRelu(0.0) => context.elementwise(Y, &expr),
            _ => recipes(context, Y, &expr),
        }
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let y = evaluate(&self.expr(Expr::input(X)), inputs, &Scalars::default(), outputs[Y])?;
        Ok([(Y, y)].into())
    }

    fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
        // A ReLU's output is positive exactly where its input is, and the next layer keeps it anyway.
        let x = if *self == Self::Relu { node.outputs[Y] } else { node.inputs[X] };
        let inputs = [(X, x), (DY, node.dy)];
        Ok([(X, node.add(ActivationBackward(*self), inputs)?[DX])].into())
    }
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct ActivationBackward(pub(crate) Activation);

impl ActivationBackward {
    fn expr(&self) -> Expr<Input> {
        self.0.gradient_expr(Expr::input(X), Expr::input(DY))
    }
}

impl Operation for ActivationBackward {
    fn signature(&self) -> Signature {
        let ports =
            vec![PortRule::input(X), PortRule::input(DY), PortRule::output(DX, "input's gradient")];
        Signature { name: "activation_backward", description: "activation's gradient", ports }
    }

    fn attributes(&self) -> Vec<String> {
        self.0.attributes()
    }

    fn validate(&self) -> Result<()> {
        self.0.check()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        inputs[DY].require("output's gradient", inputs[X].dims())?;
        Ok([(DX, inputs[X])].into())
    }

    fn elementwise(&self, _: &Ports<TensorType>) -> Option<Expr<Input>> {
        Some(self.expr())
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        recipes(context, DX, &self.expr())
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        Ok([(DX, evaluate(&self.expr(), inputs, &Scalars::default(), outputs[DX])?)].into())
    }
}
