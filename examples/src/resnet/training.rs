//! A ResNet on a trainer's parameters.

use cudnn_safe::{
    Activation::Relu, BatchNorm, Conv, Cudnn, Element, Linear, Pool, Tensor, TensorRef,
};
use cudnn_train::{Forward, Result};

use super::architecture::{Architecture, Block, Layer};

impl Architecture {
    /// The logits of `images`, which are `[N, 3, height, width]`. The parameters decide the classes.
    pub fn logits<T: Element<Wide = f32>>(
        &self,
        gpu: &Cudnn,
        forward: &Forward,
        images: &TensorRef<T>,
    ) -> Result<Tensor<T>> {
        let apply = |Layer { conv, norm, shape }: &Layer, x: &TensorRef<T>| {
            let filter = forward.parameter(&format!("{conv}.weight"))?;
            let y =
                Conv::new().stride(shape.stride).padding(shape.padding).forward(gpu, x, filter)?;
            forward.batch_norm(BatchNorm::new(), norm, &y)
        };
        let relu = |x: Tensor<T>| Relu.forward(gpu, &x);
        let mut x = relu(apply(&self.stem, images)?)?;
        x = Pool::max(3).stride(2).padding(1).forward(gpu, &x)?;
        for Block { first, middle, last, shortcut } in &self.blocks {
            let mut hidden = relu(apply(first, &x)?)?;
            if let Some(middle) = middle {
                hidden = relu(apply(middle, &hidden)?)?;
            }
            if let Some(shortcut) = shortcut {
                x = apply(shortcut, &x)?;
            }
            x = relu(gpu.add(&apply(last, &hidden)?, &x)?)?;
        }
        x = Pool::global_average().forward(gpu, &x)?;
        let fc = Linear::new().bias(forward.parameter("fc.bias")?);
        Ok(fc.forward(gpu, x.reshape(gpu, &x.dims()[..2])?, forward.parameter("fc.weight")?)?)
    }
}
