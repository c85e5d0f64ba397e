//! A convolution with the elementwise work before it, as the compiler joins them.

use super::{Conv, tensor_cores, thin};
use crate::{
    error::Result,
    ir::{
        AnyArray, Operation, Port, PortRule, Ports, Recipe, RecipeContext, Region, Scalars,
        Signature, Step,
        elementwise::{Expr, Input, assign, evaluate},
        port::X,
    },
    shape::{TensorDesc, TensorType},
};

/// The operands of the prologue.
pub(crate) const BEFORE: Port = Port("z");

/// A convolution of an expression. Its `x` is an output, in which the recipes that cannot compute
/// the expression as they go first store it.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct ConvOfExpr {
    pub(crate) conv: Conv,
    /// Over the operands [`BEFORE`], which broadcast to `x`.
    pub(crate) prologue: Expr<Input>,
    pub(crate) x: TensorType,
}

impl ConvOfExpr {
    fn bind(&self, context: RecipeContext) -> Result<Expr<Region>> {
        let operands = Ports::from_iter(context.operands());
        self.prologue.try_map(&mut |input| Ok(*input.among(&operands)))
    }

    fn after_prologue(&self, context: RecipeContext, mut recipe: Recipe) -> Result<Recipe> {
        recipe.steps.insert(0, Step::Kernel(assign(context.operand(X), &self.bind(context)?)?));
        Ok(recipe)
    }
}

impl Operation for ConvOfExpr {
    fn signature(&self) -> Signature {
        let Signature { description, mut ports, .. } = self.conv.signature();
        ports.retain(|rule| rule.port != X);
        ports.extend([PortRule::input(BEFORE).mixed(), PortRule::output(X, "input").spare()]);
        Signature { name: "fused_conv", description, ports }
    }

    fn attributes(&self) -> Vec<String> {
        [self.conv.settings(), vec![format!("of: {:?}", self.prologue)]].concat()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        let x = self.x.desc;
        inputs.all(BEFORE).try_for_each(|operand| operand.broadcast_to(x.dims()).map(drop))?;
        Ok(self.conv.output_shapes(&inputs.clone().with(X, x))?.with(X, x))
    }

    fn resize(&mut self, _: &Ports<TensorDesc>, resize: &mut dyn FnMut(&mut TensorDesc)) {
        resize(&mut self.x.desc);
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        let (pass, prologue) = (self.conv.pass(context)?, self.bind(context)?);
        let apart = self.conv.recipes(context)?.into_iter();
        let mut recipes =
            apart.map(|recipe| self.after_prologue(context, recipe)).collect::<Result<_>>()?;
        tensor_cores::add_recipes(&pass, Some(&prologue), &mut recipes)?;
        recipes.splice(..0, thin::recipe(&pass, Some(&prologue))?);
        Ok(recipes)
    }

    fn fallback(&self, context: RecipeContext) -> Result<Option<Recipe>> {
        self.conv.fallback(context)?.map(|recipe| self.after_prologue(context, recipe)).transpose()
    }

    fn is_tunable(&self) -> bool {
        true
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let x = evaluate(&self.prologue, inputs, &Scalars::default(), self.x.desc)?;
        let x = x.convert(self.x.data_type)?;
        Ok(self.conv.reference(&inputs.clone().with(X, &x), outputs)?.with(X, x.clone()))
    }
}
