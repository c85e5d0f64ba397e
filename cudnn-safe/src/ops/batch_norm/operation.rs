//! Batch normalisation as operations: inference, the gradient, and folding.

use std::mem;

use super::{
    BatchNorm,
    ports::{
        BIAS, DSCALE, DSHIFT, EPSILON, FOLDED_BIAS, FOLDED_W, MEAN, MOMENTUM, RUNNING_MEAN,
        RUNNING_VARIANCE, SCALE, SHIFT, VARIANCE, W,
    },
    recipes,
    reference::{self, NormWeights, Statistics},
};
use crate::{
    error::Result,
    ir::{
        AnyArray, Array, Backward, Operation, Port, PortRule, Ports, Recipe, RecipeContext,
        Scalars, Signature, Value,
        elementwise::{Expr, Input},
        kernels::lines::elementwise_by_channel,
        port::{DX, DY, X, Y},
        public_operation,
    },
    ops::{
        activation::{Activation, reference::activation_backward},
        conv::Conv,
    },
    shape::{TensorDesc, TensorType},
};

public_operation!(BatchNorm);

impl Operation for BatchNorm {
    fn signature(&self) -> Signature {
        let mut ports = vec![PortRule::input(X), PortRule::output(Y, "batch norm's output")];
        ports.extend(weight_rules(PortRule::input));
        Signature { name: "batch_norm", description: "batch norm", ports }
    }

    fn attributes(&self) -> Vec<String> {
        vec![format!("epsilon: {:?}", self.epsilon)]
    }

    fn validate(&self) -> Result<()> {
        self.check()
    }

    fn take_scalars(&mut self) -> Scalars {
        [(EPSILON, mem::take(&mut self.epsilon)), (MOMENTUM, mem::take(&mut self.momentum))].into()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        require_vectors(inputs, self.channels(inputs[X], false)?)?;
        Ok([(Y, inputs[X])].into())
    }

    fn elementwise(&self, _: &Ports<TensorType>) -> Option<Expr<Input>> {
        Some(recipes::inference())
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        elementwise_by_channel(context, Y, &recipes::inference())
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        _: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        Ok([(Y, reference::batch_norm(*self, &inputs.array(X), &weights(inputs))?.into())].into())
    }

    fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
        let (mean, variance) = (node.inputs[RUNNING_MEAN], node.inputs[RUNNING_VARIANCE]);
        BatchNormBackward::new(*self, false).add_to(node, mean, variance)
    }
}

/// Its mean and variance are those that the input was normalised by.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct BatchNormBackward {
    pub(crate) norm: BatchNorm,
    training: bool,
    /// If the port `shift` is given, `dy` is the gradient of this function of the norm's output.
    pub(crate) activation: Activation,
}

impl BatchNormBackward {
    pub(super) fn new(norm: BatchNorm, training: bool) -> Self {
        Self { norm, training, activation: Activation::Identity }
    }

    pub(super) fn add_to(
        self,
        node: &mut Backward,
        mean: Value,
        variance: Value,
    ) -> Result<Ports<Value>> {
        let (x, scale) = (node.inputs[X], node.inputs[SCALE]);
        let inputs = [(X, x), (DY, node.dy), (SCALE, scale), (MEAN, mean), (VARIANCE, variance)];
        let outputs = node.add(self, inputs)?;
        Ok([(X, outputs[DX]), (SCALE, outputs[DSCALE]), (SHIFT, outputs[DSHIFT])].into())
    }
}

impl Operation for BatchNormBackward {
    fn signature(&self) -> Signature {
        let ports = vec![
            PortRule::input(X),
            PortRule::input(DY),
            PortRule::input(SCALE).wide(),
            PortRule::input(SHIFT).wide().optional(),
            PortRule::input(MEAN).wide(),
            PortRule::input(VARIANCE).wide().restricted(),
            PortRule::output(DX, "input's gradient"),
            PortRule::output(DSCALE, "scale's gradient").wide(),
            PortRule::output(DSHIFT, "shift's gradient").wide(),
        ];
        Signature { name: "batch_norm_backward", description: "batch norm's gradient", ports }
    }

    fn attributes(&self) -> Vec<String> {
        let activation = (self.activation != Activation::Identity)
            .then(|| format!("activation: {:?}", self.activation));
        let training = self.training.then(|| "training".into());
        self.norm.attributes().into_iter().chain(training).chain(activation).collect()
    }

    fn validate(&self) -> Result<()> {
        self.norm.check()
    }

    fn take_scalars(&mut self) -> Scalars {
        self.norm.take_scalars()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        let channels = self.norm.channels(inputs[X], self.training)?;
        inputs[DY].require("output's gradient", inputs[X].dims())?;
        let vector = require_vectors(inputs, channels)?;
        Ok([(DX, inputs[X]), (DSCALE, vector), (DSHIFT, vector)].into())
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        Ok(vec![recipes::backward(context, self.training, self.activation)?])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        _: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let [x, mut dy, scale, mean, variance] =
            [X, DY, SCALE, MEAN, VARIANCE].map(|port| inputs.array(port));
        if let Some(shift) = inputs.get(SHIFT).copied().map(Array::from) {
            let (running_mean, running_variance) = (mean.clone(), variance.clone());
            let weights =
                NormWeights { scale: scale.clone(), shift, running_mean, running_variance };
            let y = reference::batch_norm(self.norm, &x, &weights)?;
            dy = activation_backward(self.activation, &y, &dy)?;
        }
        let statistics = Statistics { mean, variance, epsilon: self.norm.epsilon.0 };
        Ok(named(
            [DX, DSCALE, DSHIFT],
            reference::gradients(&statistics, &x, &dy, &scale, self.training)?,
        ))
    }
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(in crate::ops) struct BatchNormFold {
    pub(in crate::ops) norm: BatchNorm,
    pub(in crate::ops) conv: Conv,
}

impl Operation for BatchNormFold {
    fn signature(&self) -> Signature {
        let mut ports = vec![
            PortRule::input(W),
            PortRule::input(BIAS).optional(),
            PortRule::output(FOLDED_W, "folded filter"),
            PortRule::output(FOLDED_BIAS, "folded bias"),
        ];
        ports.extend(weight_rules(PortRule::input));
        Signature { name: "batch_norm_fold", description: "folding a batch norm", ports }
    }

    fn attributes(&self) -> Vec<String> {
        [self.norm.attributes(), self.conv.settings()].concat()
    }

    fn validate(&self) -> Result<()> {
        self.norm.check()
    }

    fn take_scalars(&mut self) -> Scalars {
        self.norm.take_scalars()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        let (_, channels) = self.conv.channels(inputs[W])?;
        Ok([(FOLDED_W, inputs[W]), (FOLDED_BIAS, require_vectors(inputs, channels)?)].into())
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        Ok(vec![recipes::fold(context, self.conv)?])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        _: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let (w, bias) = (inputs.array(W), inputs.get(BIAS).copied().map(Array::from));
        let folded =
            reference::batch_norm_fold(self.norm, self.conv, &w, bias.as_ref(), &weights(inputs))?;
        Ok(named([FOLDED_W, FOLDED_BIAS], folded))
    }
}

/// `statistic` gives the rule for each of the running statistics.
pub(super) fn weight_rules(statistic: fn(Port) -> PortRule) -> [PortRule; 4] {
    let (mean, variance) = (statistic(RUNNING_MEAN), statistic(RUNNING_VARIANCE).restricted());
    [PortRule::input(SCALE), PortRule::input(SHIFT), mean, variance].map(PortRule::wide)
}

/// Checks that each input but the data has a value per channel, and describes such a vector.
pub(super) fn require_vectors(inputs: &Ports<TensorDesc>, channels: usize) -> Result<TensorDesc> {
    for (port, vector) in inputs.iter().filter(|(port, _)| ![X, DY, W].contains(port)) {
        if vector.dims() != [channels] {
            vector.require(&port.0.replace('_', " "), &[channels])?;
        }
    }
    TensorDesc::per_channel(channels)
}

pub(super) fn weights(inputs: &Ports<&AnyArray>) -> NormWeights {
    let [scale, shift, running_mean, running_variance] =
        [SCALE, SHIFT, RUNNING_MEAN, RUNNING_VARIANCE].map(|port| inputs.array(port));
    NormWeights { scale, shift, running_mean, running_variance }
}

pub(super) fn named<const N: usize>(ports: [Port; N], arrays: [Array; N]) -> Ports<AnyArray> {
    ports.into_iter().zip(arrays.map(AnyArray::from)).collect()
}
