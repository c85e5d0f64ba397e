//! Two of timm's networks, under its names for their parameters.

use cudnn_safe::{
    Activation::{self, Gelu, HardSwish, Identity, Relu},
    Attention, BatchNorm, Binary, Conv, Cudnn, LayerNorm, Linear, Pool, Tensor, TensorRef, bf16,
};
use cudnn_train::{Forward, Parameters, Result};

type Half = Tensor<bf16>;

/// The blocks of each stage of `mobilenetv3_large_100`, the first one's stride, and the activation.
const STAGES: [(usize, usize, Activation); 6] = [
    (1, 1, Relu),
    (2, 2, Relu),
    (3, 2, Relu),
    (4, 2, HardSwish),
    (2, 1, HardSwish),
    (3, 2, HardSwish),
];

/// The blocks and the heads of `vit_small_patch16_224`.
const DEPTH: usize = 12;
const HEADS: usize = 6;

pub(super) struct Layers<'a, 'f, 't> {
    pub(super) gpu: &'a Cudnn,
    pub(super) forward: &'a Forward<'f, 't>,
    pub(super) parameters: &'a Parameters,
}

impl Layers<'_, '_, '_> {
    pub(super) fn mobilenetv3(&self, images: &Half) -> Result<Half> {
        let gpu = self.gpu;
        let mut x = self.conv_norm("", ["conv_stem", "bn1"], 2, HardSwish, images)?;
        for (stage, (blocks, stride, activation)) in STAGES.into_iter().enumerate() {
            for index in 0..blocks {
                let stride = if index == 0 { stride } else { 1 };
                let y =
                    self.mobile_block(&format!("blocks.{stage}.{index}."), stride, activation, &x)?;
                x = if y.dims() == x.dims() { gpu.add(&y, &x)? } else { y };
            }
        }
        x = self.conv_norm("blocks.6.0.", ["conv", "bn1"], 1, HardSwish, &x)?;
        x = HardSwish.forward(gpu, &self.linear("conv_head", &self.pool(&x)?)?)?;
        self.linear("classifier", &x)
    }

    fn mobile_block(
        &self,
        block: &str,
        stride: usize,
        activation: Activation,
        x: &Half,
    ) -> Result<Half> {
        let has = |part| self.parameters.get(&format!("{block}{part}.weight")).is_ok();
        if !has("conv_pwl") {
            let y = self.conv_norm(block, ["conv_dw", "bn1"], stride, activation, x)?;
            return self.conv_norm(block, ["conv_pw", "bn2"], 1, Identity, &y);
        }
        let mut y = self.conv_norm(block, ["conv_pw", "bn1"], 1, activation, x)?;
        y = self.conv_norm(block, ["conv_dw", "bn2"], stride, activation, &y)?;
        if has("se.conv_reduce") {
            let gpu = self.gpu;
            let gate = self.linear(&format!("{block}se.conv_reduce"), &self.pool(&y)?)?;
            let gate =
                self.linear(&format!("{block}se.conv_expand"), &Relu.forward(gpu, &gate)?)?;
            let gate = Activation::HardSigmoid.forward(gpu, &gate)?;
            y = Binary::Mul.forward(gpu, &y, gate.unsqueeze(2)?.unsqueeze(3)?)?;
        }
        self.conv_norm(block, ["conv_pwl", "bn3"], 1, Identity, &y)
    }

    pub(super) fn vit(&self, images: &Half) -> Result<Half> {
        let Self { gpu, forward, .. } = *self;
        let [filter, bias] = self.weight_and_bias("patch_embed.proj")?;
        let patches =
            Conv::new().stride(filter.dims()[2]).bias(bias).forward(gpu, images, filter)?;
        let position = forward.parameter::<bf16>("pos_embed")?;
        let (batch, tokens, width) = (images.dims()[0], position.dims()[1], position.dims()[2]);
        let patches = patches.permute([0, 2, 3, 1])?.reshape(gpu, [batch, tokens - 1, width])?;
        let class = forward.parameter::<bf16>("cls_token")?.broadcast_to([batch, 1, width])?;
        let mut x = Binary::Add.forward(gpu, gpu.concat(1, &[&*class, &*patches])?, position)?;
        for index in 0..DEPTH {
            let name = |part| format!("blocks.{index}.{part}");
            let packed = self.linear(&name("attn.qkv"), &self.layer_norm(&name("norm1"), &x)?)?;
            let packed = packed.reshape(gpu, [batch, tokens, 3 * HEADS, width / HEADS])?;
            let [q, k, v] = packed.chunk(2)?;
            let y = Attention::new().sequence_major(true).train(gpu, q, k, v, None)?.y;
            x = gpu.add(&self.linear(&name("attn.proj"), &y.reshape(gpu, x.dims())?)?, &x)?;
            let y = self.linear(&name("mlp.fc1"), &self.layer_norm(&name("norm2"), &x)?)?;
            x = gpu.add(&self.linear(&name("mlp.fc2"), &Gelu.forward(gpu, &y)?)?, &x)?;
        }
        self.linear("head", &self.layer_norm("norm", &x)?.select(1, 0)?)
    }

    fn conv_norm(
        &self,
        block: &str,
        [conv, norm]: [&str; 2],
        stride: usize,
        activation: Activation,
        x: &Half,
    ) -> Result<Half> {
        let filter = self.forward.parameter(&format!("{block}{conv}.weight"))?;
        let (groups, padding) = (x.dims()[1] / filter.dims()[1], filter.dims()[2] / 2);
        let y = Conv::new()
            .stride(stride)
            .padding(padding)
            .groups(groups)
            .forward(self.gpu, x, filter)?;
        let y = self.forward.batch_norm(BatchNorm::new(), &format!("{block}{norm}"), &y)?;
        Ok(if activation == Identity { y } else { activation.forward(self.gpu, &y)? })
    }

    /// A row of means for each image.
    fn pool(&self, x: &Half) -> Result<Half> {
        Ok(Pool::global_average().forward(self.gpu, x)?.into_shape(self.gpu, &x.dims()[..2])?)
    }

    /// It also stands for a convolution of one pixel.
    fn linear(&self, name: &str, x: &TensorRef<bf16>) -> Result<Half> {
        let [weight, bias] = self.weight_and_bias(name)?;
        let weight = weight.reshape(self.gpu, &weight.dims()[..2])?;
        Ok(Linear::new().bias(bias).forward(self.gpu, x, weight)?)
    }

    fn layer_norm(&self, name: &str, x: &Half) -> Result<Half> {
        let [scale, shift] = self.weight_and_bias(name)?;
        Ok(LayerNorm::new(1).epsilon(1e-6).scale(scale).shift(shift).forward(self.gpu, x)?)
    }

    fn weight_and_bias(&self, name: &str) -> Result<[&TensorRef<bf16>; 2]> {
        let part = |part| self.forward.parameter(&format!("{name}.{part}"));
        Ok([part("weight")?, part("bias")?])
    }
}
