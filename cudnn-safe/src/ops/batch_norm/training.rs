//! Batch normalisation in training, as operations.

use super::{
    BatchNorm,
    operation::{BatchNormBackward, named, require_vectors, weight_rules, weights},
    ports::{MEAN, RUNNING_MEAN, RUNNING_VARIANCE, SCALE, SHIFT, VARIANCE},
    recipes, reference,
};
use crate::{
    error::Result,
    ir::{
        AnyArray, Backward, Operation, PortRule, Ports, Recipe, RecipeContext, Scalars, Signature,
        Value,
        port::{X, Y},
    },
    shape::TensorDesc,
};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct BatchNormTraining(pub(crate) BatchNorm);

impl Operation for BatchNormTraining {
    fn signature(&self) -> Signature {
        let mut ports = vec![
            PortRule::input(X),
            PortRule::output(Y, "batch norm's output"),
            PortRule::output(MEAN, "batch's mean").wide(),
            PortRule::output(VARIANCE, "batch's variance").wide(),
        ];
        ports.extend(weight_rules(PortRule::state));
        Signature { name: "batch_norm_training", description: "batch norm", ports }
    }

    fn attributes(&self) -> Vec<String> {
        [self.0.attributes(), vec![format!("momentum: {:?}", self.0.momentum)]].concat()
    }

    fn validate(&self) -> Result<()> {
        self.0.check()
    }

    fn take_scalars(&mut self) -> Scalars {
        self.0.take_scalars()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        let vector = require_vectors(inputs, self.0.channels(inputs[X], true)?)?;
        Ok([(Y, inputs[X]), (MEAN, vector), (VARIANCE, vector)].into())
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        Ok(vec![recipes::training(context)?])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        _: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let mut weights = weights(inputs);
        let outputs = reference::batch_norm_train(self.0, &inputs.array(X), &mut weights)?;
        Ok(named([Y, MEAN, VARIANCE], outputs)
            .with(RUNNING_MEAN, AnyArray::from(weights.running_mean))
            .with(RUNNING_VARIANCE, AnyArray::from(weights.running_variance)))
    }

    fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
        let (mean, variance) = (node.outputs[MEAN], node.outputs[VARIANCE]);
        BatchNormBackward::new(self.0, true).add_to(node, mean, variance)
    }
}

/// [`BatchNormTraining`] without its output, which the compiler leaves to elementwise work.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct BatchMoments(pub(crate) BatchNormTraining);

impl Operation for BatchMoments {
    fn signature(&self) -> Signature {
        let mut ports = self.0.signature().ports;
        ports.retain(|rule| ![Y, SCALE, SHIFT].contains(&rule.port));
        Signature { name: "batch_moments", description: "batch's statistics", ports }
    }

    fn attributes(&self) -> Vec<String> {
        self.0.attributes()
    }

    fn take_scalars(&mut self) -> Scalars {
        self.0.take_scalars()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        Ok(self.0.output_shapes(inputs)?.into_iter().filter(|(port, _)| *port != Y).collect())
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        Ok(vec![
            context
                .recipe(|recipe| recipes::take_statistics(recipe, context.operand(X)).map(drop))?,
        ])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let any_vector = inputs[RUNNING_MEAN];
        let inputs = inputs.clone().with(SCALE, any_vector).with(SHIFT, any_vector);
        Ok(self.0.reference(&inputs, outputs)?.into_iter().filter(|(port, _)| *port != Y).collect())
    }
}
