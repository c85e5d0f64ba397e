//! Attention and its gradients as operations.

use super::{
    Attention, fused,
    operands::Operands,
    ports::{
        BIAS, DBIAS, DK, DQ, DV, K, KEY_LENGTHS, LOG_SUM_EXP, MASK, Q, QUERY_LENGTHS, SEED, V,
    },
    reference::HostAttention,
    tensor_cores, tiled,
};
use crate::{
    error::{Error, ErrorKind, Result},
    ir::{
        AnyArray, Backward, Operation, PortRule, Ports, Recipe, RecipeContext, Signature, Value,
        cudnn::Diagonal,
        port::{DY, Y},
        public_operation,
    },
    ops::dropout::GENERATOR,
    shape::{DataType, Layout, TensorDesc},
};

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Pass {
    Inference,
    /// It also gives what the gradients need.
    Training,
    Backward,
    /// The gradient of the scores, summed over the batches and heads that share a bias.
    BiasBackward,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct AttentionPass {
    attention: Attention,
    pass: Pass,
}

impl Attention {
    pub(super) fn pass(self, pass: Pass) -> AttentionPass {
        let dropout = self.dropout.filter(|_| pass != Pass::Inference);
        AttentionPass { attention: Self { dropout, ..self }, pass }
    }
}

impl AttentionPass {
    /// The recipes on cuDNN, or why there are none. `None` if cuDNN has no part in this pass.
    fn fused(&self, operands: &Operands) -> Option<Result<Vec<Recipe>>> {
        let applies = self.pass != Pass::BiasBackward && !operands.has_empty();
        applies.then(|| fused::recipes(operands))
    }
}

impl Operation for AttentionPass {
    fn signature(&self) -> Signature {
        let bias = PortRule::input(BIAS);
        let mut ports = vec![
            PortRule::input(Q),
            PortRule::input(K),
            PortRule::input(V),
            PortRule::input(MASK).of_type(DataType::Bool).optional(),
            if self.pass == Pass::BiasBackward { bias } else { bias.optional() },
            PortRule::input(QUERY_LENGTHS).index().optional(),
            PortRule::input(KEY_LENGTHS).index().optional(),
        ];
        let if_dropping =
            |rule: PortRule| self.attention.dropout.map(|_| rule.of_type(DataType::I64));
        if let Pass::Inference | Pass::Training = self.pass {
            ports.push(PortRule::output(Y, "attention's output"));
        } else {
            ports.extend([Y, DY].map(PortRule::input));
            ports.push(PortRule::input(LOG_SUM_EXP).wide().restricted());
            ports.extend(if_dropping(PortRule::input(SEED)));
        }
        let (name, description) = match self.pass {
            Pass::Inference => ("attention", "attention"),
            Pass::Training => {
                ports.push(PortRule::output(LOG_SUM_EXP, "attention's `log_sum_exp`").wide());
                ports.extend(if_dropping(PortRule::output(SEED, "attention's `seed`")));
                ports.extend(if_dropping(PortRule::state(GENERATOR)));
                ("attention_training", "attention in training")
            }
            Pass::Backward => {
                ports.push(PortRule::output(DQ, "queries' gradient"));
                ports.push(PortRule::output(DK, "keys' gradient"));
                ports.push(PortRule::output(DV, "values' gradient"));
                ("attention_backward", "attention's gradient")
            }
            Pass::BiasBackward => {
                ports.push(PortRule::output(DBIAS, "bias's gradient"));
                ("attention_bias_backward", "the gradient of attention's bias")
            }
        };
        Signature { name, description, ports }
    }

    fn attributes(&self) -> Vec<String> {
        let Attention { scale, causal, dropout, sequence_major } = self.attention;
        let causal = causal.map(|diagonal| match diagonal {
            Diagonal::TopLeft => "causal".into(),
            Diagonal::BottomRight => "causal_bottom_right".into(),
        });
        let scale = scale.map(|scale| format!("scale: {scale:?}"));
        let dropout = dropout.map(|dropout| format!("dropout: {:?}", dropout.probability));
        let order = sequence_major.then(|| "sequence_major".into());
        [scale, causal, dropout, order].into_iter().flatten().collect()
    }

    fn validate(&self) -> Result<()> {
        self.attention.check()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        let (sizes, packed) = (self.attention.sizes(inputs)?, Layout::ChannelsFirst);
        let y = self.attention.operand(sizes.y())?;
        let log_sum_exp = TensorDesc::new([sizes.batch, sizes.heads, sizes.queries], packed)?;
        let state = TensorDesc::per_channel(1)?;
        let saved = [(Y, y), (LOG_SUM_EXP, log_sum_exp), (SEED, state)];
        for (port, wanted) in saved.into_iter().chain([(DY, y), (GENERATOR, state)]) {
            if let Some(given) = inputs.get(port) {
                given.require(&format!("attention's `{port:?}`"), wanted.dims())?;
            }
        }
        Ok(match self.pass {
            Pass::Inference | Pass::Training => saved.into(),
            Pass::Backward => {
                [(DQ, Q), (DK, K), (DV, V)].map(|(dx, x)| (dx, inputs[x].packed(packed))).into()
            }
            Pass::BiasBackward => {
                let mut leading = inputs[BIAS].dims().iter().rev().skip(2).copied();
                let (heads, batch) = (leading.next().unwrap_or(1), leading.next().unwrap_or(1));
                [(DBIAS, TensorDesc::new([batch, heads, sizes.queries, sizes.keys], packed)?)]
                    .into()
            }
        })
    }

    fn multiply_adds(&self, operands: &Ports<TensorDesc>) -> usize {
        let Ok(sizes) = self.attention.sizes(operands) else { return 0 };
        let scores = sizes.scores().into_iter().fold(1, usize::saturating_mul);
        let seen = if self.attention.causal.is_some() { scores / 2 } else { scores };
        seen.saturating_mul(sizes.k()[3] + sizes.v()[3])
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        let operands = Operands::new(self.attention, context)?;
        if let Some(recipe) = tensor_cores::recipe(&operands)? {
            return Ok(vec![recipe]);
        }
        match self.fused(&operands) {
            Some(Ok(recipes)) => Ok(recipes),
            Some(Err(limit)) if context.policy.require_cudnn => {
                Err(Error::new(ErrorKind::Unsupported, limit))
            }
            _ => Ok(vec![tiled::recipe(&operands)?]),
        }
    }

    /// cuDNN's engines are compiled, so the planner would prefer our kernels to them as a recipe.
    fn fallback(&self, context: RecipeContext) -> Result<Option<Recipe>> {
        let operands = Operands::new(self.attention, context)?;
        (!context.policy.require_cudnn).then(|| tiled::recipe(&operands)).transpose()
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let attention = HostAttention::new(self.attention, inputs)?;
        match self.pass {
            Pass::Inference | Pass::Training => attention.forward(outputs),
            Pass::Backward => attention.backward(inputs[DY], outputs),
            Pass::BiasBackward => attention.bias_backward(inputs[DY], outputs[DBIAS]),
        }
    }

    fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
        let Self { attention, pass } = *self;
        let read = node.inputs.iter().filter(|(port, _)| *port != GENERATOR);
        let mut inputs: Ports<Value> = read.copied().collect();
        let saved = match pass {
            // Inference has kept nothing, so the forward pass runs again.
            Pass::Inference => node.add(attention.pass(Pass::Training), inputs.clone())?,
            Pass::Training => node.outputs.clone(),
            Pass::Backward | Pass::BiasBackward => return Ok(Ports::default()),
        };
        inputs.extend(saved.into_iter().filter(|(port, _)| *port != GENERATOR));
        let (inputs, mut gradients) = (inputs.with(DY, node.dy), Ports::default());
        if [Q, K, V].into_iter().any(|port| node.wants(port)) {
            let all = node.add(attention.pass(Pass::Backward), inputs.clone())?;
            gradients.extend([(Q, all[DQ]), (K, all[DK]), (V, all[DV])]);
        }
        if node.wants(BIAS) {
            let spread = node.add(attention.pass(Pass::BiasBackward), inputs)?[DBIAS];
            gradients.extend([(BIAS, node.sum_to(spread, node.input_desc(BIAS)?.dims())?)]);
        }
        Ok(gradients)
    }
}

public_operation!(Attention);

impl Operation for Attention {
    fn signature(&self) -> Signature {
        self.pass(Pass::Inference).signature()
    }

    fn attributes(&self) -> Vec<String> {
        self.pass(Pass::Inference).attributes()
    }

    fn validate(&self) -> Result<()> {
        self.check()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        self.pass(Pass::Inference).output_shapes(inputs)
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        self.pass(Pass::Inference).recipes(context)
    }

    fn fallback(&self, context: RecipeContext) -> Result<Option<Recipe>> {
        self.pass(Pass::Inference).fallback(context)
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        self.pass(Pass::Inference).reference(inputs, outputs)
    }

    fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
        self.pass(Pass::Inference).gradient(node)
    }
}
