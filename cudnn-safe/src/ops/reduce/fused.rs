//! A reduction with the elementwise work before and after it, as the compiler joins them.

use super::{description::Reduce, recipes, reference};
use crate::{
    error::Result,
    ir::{
        AnyArray, Operation, Port, PortRule, Ports, Recipe, RecipeContext, Region, Scalars,
        Signature,
        elementwise::{Expr, Input, evaluate},
        port::{X, Y},
    },
    shape::{TensorDesc, TensorType},
};

/// The operands of the epilogue.
pub(crate) const AFTER: Port = Port("z");

/// Its terms and its output are of one floating-point type, and have elements.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct FusedReduce {
    pub(crate) reduce: Reduce,
    /// Over one or more operands `x`, which broadcast to the dimensions of `over`.
    pub(crate) terms: Expr<Input>,
    pub(crate) over: TensorDesc,
    /// Over each total, and the operands [`AFTER`], which broadcast to the output.
    pub(crate) epilogue: Option<Expr<Input>>,
    pub(crate) output: TensorType,
}

impl Operation for FusedReduce {
    fn signature(&self) -> Signature {
        let [x, after] = [X, AFTER].map(|port| PortRule::input(port).mixed());
        let y = PortRule::output(Y, "reduction's output").of_type(self.output.data_type);
        Signature { name: "fused_reduce", description: "fused reduction", ports: vec![x, after, y] }
    }

    fn attributes(&self) -> Vec<String> {
        let mut attributes = self.reduce.attributes();
        attributes.push(format!("of: {:?}", self.terms));
        attributes.extend(self.epilogue.iter().map(|epilogue| format!("then: {epilogue:?}")));
        attributes
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        let y = self.output.desc;
        self.reduce.output_shapes(&[(X, self.over)].into())?[Y].require("output", y.dims())?;
        for &(port, input) in inputs.iter() {
            input.broadcast_to(if port == X { self.over.dims() } else { y.dims() })?;
        }
        Ok([(Y, y)].into())
    }

    fn resize(&mut self, _: &Ports<TensorDesc>, resize: &mut dyn FnMut(&mut TensorDesc)) {
        resize(&mut self.over);
        resize(&mut self.output.desc);
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        let (operands, y) = (Ports::from_iter(context.operands()), context.operand(Y));
        let repeated =
            |x: Region, like: TensorDesc| x.desc.broadcast_to(like.dims()).map(|desc| x.view(desc));
        let bind = |expr: &Expr<Input>, like| {
            expr.try_map(&mut |input| repeated(*input.among(&operands), like))
        };
        let terms = bind(&self.terms, self.over)?;
        let epilogue = self.epilogue.as_ref().map(|expr| bind(expr, y.desc)).transpose()?;
        // The kernel runs in the order in which its largest operand lies.
        let largest = context.variadic(X).max_by_key(|x| x.desc.len());
        let lead = repeated(largest.expect("the terms read some operand"), self.over)?;
        let lead = Region { data_type: y.data_type, ..lead };
        Ok(vec![
            context.recipe(|recipe| {
                recipes::fold_then(recipe, self.reduce, lead, terms, epilogue, y)
            })?,
        ])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let (scalars, y) = (Scalars::default(), outputs[Y]);
        let terms = evaluate(&self.terms, inputs, &scalars, self.over)?;
        let totals = reference::reduce(self.reduce, &terms, y)?;
        let mut epilogue = self.epilogue.clone().unwrap_or(Expr::Fused);
        epilogue.replace(&mut |part| matches!(part, Expr::Fused).then(|| Expr::input(Y)));
        Ok([(Y, evaluate(&epilogue, &inputs.clone().with(Y, &totals), &scalars, y)?)].into())
    }
}
