//! A linear layer as an operation.

use super::{description::Linear, tensor_cores};
use crate::{
    error::Result,
    ir::{
        AnyArray, Backward, Operation, Port, PortRule, Ports, Recipe, RecipeContext, Scalars,
        Signature, Value,
        elementwise::{Expr, evaluate},
        port::{DX, DY, X, Y},
        public_operation,
    },
    ops::{
        activation::{Activation, ActivationBackward},
        matmul::{
            A, B, Epilogue, Factor, GRADIENT, Matmul, MatmulBackward, Product, contract, fallback,
            recipes,
        },
    },
    shape::TensorDesc,
};

pub(super) const W: Port = Port("w");
pub(super) const BIAS: Port = Port("bias");
pub(super) const RESIDUAL: Port = Port("residual");

/// `x · wᵀ`.
const PRODUCT: Matmul = Matmul::new().transpose_b(true);

public_operation!(Linear);

/// The gradient of weights like `w`, which takes the input as `a`.
pub(super) fn weights_gradient(w: TensorDesc) -> MatmulBackward {
    MatmulBackward { matmul: PRODUCT, factor: Factor::Right, like: w }
}

impl Linear {
    /// Whether the residual stays out of the activation.
    fn adds_late(&self) -> bool {
        self.residual_after_activation && self.activation != Activation::Identity
    }

    /// `operand` gives those that are present.
    fn epilogue<T>(&self, operand: impl Fn(Port) -> Option<T>) -> Epilogue<T> {
        let (residual, late_residual) =
            if self.adds_late() { (None, operand(RESIDUAL)) } else { (operand(RESIDUAL), None) };
        Epilogue { bias: operand(BIAS), residual, activation: self.activation, late_residual }
    }

    fn product<'a>(&self, context: RecipeContext<'a>) -> Product<'a> {
        let subscripts = PRODUCT.subscripts(context.operand(X).desc.rank(), 2);
        let epilogue = self.epilogue(|port| context.optional(port));
        Product::new(context, &subscripts, [X, W, Y]).followed_by(epilogue)
    }

    /// The gradient of the activation's input.
    fn sum_gradient(&self, node: &mut Backward) -> Result<Value> {
        let mut summed = node.inputs.clone();
        let late_residual = self.adds_late().then(|| summed.remove(RESIDUAL)).flatten();
        let sum = match self.activation {
            Activation::Identity => return Ok(node.dy),
            // Its output is positive exactly where its input is.
            Activation::Relu if late_residual.is_none() => node.outputs[Y],
            // The fused node did not keep the activation's input.
            _ => node.add(Self::new(), summed)?[Y],
        };
        Ok(node.add(ActivationBackward(self.activation), [(X, sum), (DY, node.dy)])?[DX])
    }
}

impl Operation for Linear {
    fn signature(&self) -> Signature {
        let (required, optional) = ([X, W].map(PortRule::input), [BIAS, RESIDUAL]);
        let optional = optional.map(|port| PortRule::input(port).optional());
        let ports = [&required[..], &optional, &[PortRule::output(Y, "linear layer's output")]];
        Signature { name: "linear", description: "linear layer", ports: ports.concat() }
    }

    fn attributes(&self) -> Vec<String> {
        let activation = (self.activation != Activation::Identity)
            .then(|| format!("activation: {:?}", self.activation));
        let late = self.residual_after_activation.then(|| "residual_after_activation".into());
        activation.into_iter().chain(late).collect()
    }

    fn validate(&self) -> Result<()> {
        self.activation.check()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        let y = self.output(inputs[X], inputs[W])?;
        let require = |port, role, dims| inputs.get(port).map_or(Ok(()), |x| x.require(role, dims));
        require(BIAS, "linear layer's bias", &inputs[W].dims()[..1])?;
        require(RESIDUAL, "linear layer's residual", y.dims())?;
        Ok([(Y, y)].into())
    }

    fn multiply_adds(&self, operands: &Ports<TensorDesc>) -> usize {
        operands[Y].len().saturating_mul(operands[W].dims()[1])
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        let mut recipes = recipes(&self.product(context))?;
        let epilogue = self.epilogue(|port| context.optional(port)).expr(Expr::Fused, Expr::Tensor);
        let tensors = [X, W, Y].map(|port| context.operand(port));
        tensor_cores::add_recipes(context, tensors, &epilogue, &mut recipes)?;
        Ok(recipes)
    }

    fn fallback(&self, context: RecipeContext) -> Result<Option<Recipe>> {
        fallback(&self.product(context))
    }

    fn is_tunable(&self) -> bool {
        true
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let subscripts = PRODUCT.subscripts(inputs[X].dims().len(), 2);
        let product = contract(&subscripts, [inputs[X], inputs[W]], outputs[Y])?;
        let epilogue = self.epilogue(|port| inputs.get(port).map(|_| port));
        let (expr, terms) =
            (epilogue.expr(Expr::input(Y), Expr::input), inputs.clone().with(Y, &product));
        Ok([(Y, evaluate(&expr, &terms, &Scalars::default(), outputs[Y])?)].into())
    }

    fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
        let (dy, [x, w]) = (self.sum_gradient(node)?, [X, W].map(|port| node.inputs[port]));
        let mut gradients = Ports::from([(RESIDUAL, if self.adds_late() { node.dy } else { dy })]);
        if node.wants(X) {
            let backward =
                MatmulBackward { matmul: PRODUCT, factor: Factor::Left, like: node.input_desc(X)? };
            gradients = gradients.with(X, node.add(backward, [(B, w), (DY, dy)])?[GRADIENT]);
        }
        if node.wants(W) {
            let backward = weights_gradient(node.input_desc(W)?);
            gradients = gradients.with(W, node.add(backward, [(A, x), (DY, dy)])?[GRADIENT]);
        }
        if node.wants(BIAS) {
            let bias = node.input_desc(BIAS)?;
            gradients = gradients.with(BIAS, node.sum_to(dy, bias.dims())?);
        }
        Ok(gradients)
    }
}
