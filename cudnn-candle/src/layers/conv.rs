//! Convolutions in one to three dimensions, plain and transposed.

use candle_core::{DType, Module, Result, Tensor, bail};
use candle_nn::{
    Activation, Conv1dConfig, Conv2dConfig, ConvTranspose1dConfig, ConvTranspose2dConfig, Init,
    VarBuilder, init::DEFAULT_KAIMING_NORMAL,
};
use cudnn_safe::Conv;

use super::{
    activation::Epilogue,
    conv_config::{Config, Conv3dConfig, Operands},
};
use crate::call::Call;

#[derive(Clone, Debug)]
struct Layer<C> {
    weight: Tensor,
    bias: Option<Tensor>,
    config: C,
    epilogue: Epilogue,
}

impl<C: Config> Layer<C> {
    fn forward(&self, conv: Conv, spatial_dims: usize, x: &Tensor) -> Result<Tensor> {
        let Self { weight, bias, config, epilogue } = self;
        if x.rank() != spatial_dims + 2 {
            bail!(
                "a {spatial_dims}-D convolution takes {} dimensions, but the input is {:?}",
                spatial_dims + 2,
                x.dims()
            )
        }
        let conv = config.describe(conv).activation(epilogue.fused());
        let call = Call::new(conv, "x", x).input("w", weight).input("bias", bias.as_ref());
        let y = call.run(|wants_gradient| {
            // candle's CPU back end multiplies no matrices of `bf16`.
            if x.dtype() == DType::BF16 || x.elem_count() == 0 {
                return None;
            }
            let y = config.builtin(Operands { x, weight, bias: bias.as_ref(), wants_gradient })?;
            Some(y.and_then(|y| epilogue.builtin(&y)))
        })?;
        epilogue.finish(&y)
    }
}

macro_rules! layers {
    ($($(#[$doc:meta])* $name:ident($config:ty, $conv:expr, $spatial_dims:literal);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name(Layer<$config>);

        impl $name {
            /// A layer with these weights.
            pub fn new(weight: Tensor, bias: Option<Tensor>, config: $config) -> Self {
                Self(Layer { weight, bias, config, epilogue: Epilogue::default() })
            }

            /// Applies `activation` after the bias, in the same kernel where there is one for that.
            #[must_use]
            pub fn with_activation(self, activation: Activation) -> Self {
                Self(Layer { epilogue: Epilogue(Some(activation)), ..self.0 })
            }

            /// The settings.
            pub fn config(&self) -> &$config {
                &self.0.config
            }

            /// The filter.
            pub fn weight(&self) -> &Tensor {
                &self.0.weight
            }

            /// What is added to each output channel.
            pub fn bias(&self) -> Option<&Tensor> {
                self.0.bias.as_ref()
            }
        }

        impl Module for $name {
            fn forward(&self, x: &Tensor) -> Result<Tensor> {
                self.0.forward($conv, $spatial_dims, x)
            }
        }
    )*};
}
layers! {
    /// Stands in for [`candle_nn::Conv1d`].
    Conv1d(Conv1dConfig, Conv::new(), 1);
    /// Stands in for [`candle_nn::Conv2d`].
    Conv2d(Conv2dConfig, Conv::new(), 2);
    /// A 3-D convolution, whose filter is `[outputs, inputs / groups, depth, height, width]`.
    Conv3d(Conv3dConfig, Conv::new(), 3);
    /// Stands in for [`candle_nn::ConvTranspose1d`], and has a gradient.
    ConvTranspose1d(ConvTranspose1dConfig, Conv::transposed(), 1);
    /// Stands in for [`candle_nn::ConvTranspose2d`].
    ConvTranspose2d(ConvTranspose2dConfig, Conv::transposed(), 2);
    /// A transposed 3-D convolution, whose filter is `[inputs, outputs / groups, depth, height, width]`.
    ConvTranspose3d(Conv3dConfig, Conv::transposed(), 3);
}

impl Conv2d {
    /// One layer that gives what this one and then `norm` do in inference.
    ///
    /// # Errors
    /// If the norm has no weights, or this layer has an activation already.
    pub fn absorb_bn(&self, norm: &candle_nn::BatchNorm) -> Result<Self> {
        let Layer { weight, bias, config, epilogue: Epilogue(None) } = self.0.clone() else {
            bail!(
                "a norm cannot be absorbed through an activation\n  fix: call `with_activation` last"
            )
        };
        Ok(candle_nn::Conv2d::new(weight, bias, config).absorb_bn(norm)?.into())
    }
}

/// candle finds and initialises the weights of the layers that it has too.
macro_rules! stand_ins {
    ($($name:ident($config:ty, $groups:expr): $($load:ident),*;)*) => {$(
        impl From<candle_nn::$name> for $name {
            fn from(layer: candle_nn::$name) -> Self {
                Self::new(layer.weight().clone(), layer.bias().cloned(), *layer.config())
            }
        }

        $(
            #[doc = concat!("As [`candle_nn::", stringify!($load), "`].")]
            pub fn $load(
                in_channels: usize,
                out_channels: usize,
                kernel_size: usize,
                config: $config,
                weights: VarBuilder<'_>,
            ) -> Result<$name> {
                let groups: fn($config) -> usize = $groups;
                require_groups(groups(config), [in_channels, out_channels])?;
                candle_nn::$load(in_channels, out_channels, kernel_size, config, weights).map(Into::into)
            }
        )*
    )*};
}
stand_ins! {
    Conv1d(Conv1dConfig, |config| config.groups): conv1d, conv1d_no_bias;
    Conv2d(Conv2dConfig, |config| config.groups): conv2d, conv2d_no_bias;
    ConvTranspose1d(ConvTranspose1dConfig, |config| config.groups):
        conv_transpose1d, conv_transpose1d_no_bias;
    ConvTranspose2d(ConvTranspose2dConfig, |_| 1): conv_transpose2d, conv_transpose2d_no_bias;
}

macro_rules! loaders_3d {
    ($($load:ident: $name:ident, transposed $transposed:literal, bias $bias:literal;)*) => {$(
        #[doc = concat!("A [`", stringify!($name), "`] with PyTorch's names for its weights.")]
        pub fn $load(
            in_channels: usize,
            out_channels: usize,
            kernel_size: [usize; 3],
            config: Conv3dConfig,
            weights: VarBuilder<'_>,
        ) -> Result<$name> {
            let mut channels = [out_channels, in_channels];
            channels.rotate_left($transposed.into());
            let (weight, init) = filter_3d(channels, kernel_size, config.groups, &weights)?;
            let bias = $bias.then(|| weights.get_with_hints(out_channels, "bias", init));
            Ok($name::new(weight, bias.transpose()?, config))
        }
    )*};
}
loaders_3d! {
    conv3d: Conv3d, transposed false, bias true;
    conv3d_no_bias: Conv3d, transposed false, bias false;
    conv_transpose3d: ConvTranspose3d, transposed true, bias true;
    conv_transpose3d_no_bias: ConvTranspose3d, transposed true, bias false;
}

/// The filter, and how its bias starts.
fn filter_3d(
    [whole, grouped]: [usize; 2],
    [depth, height, width]: [usize; 3],
    groups: usize,
    weights: &VarBuilder<'_>,
) -> Result<(Tensor, Init)> {
    require_groups(groups, [whole, grouped])?;
    let dims = (whole, grouped / groups, depth, height, width);
    let filter = weights.get_with_hints(dims, "weight", DEFAULT_KAIMING_NORMAL)?;
    let bound = ((filter.elem_count() / whole) as f64).sqrt().recip();
    Ok((filter, Init::Uniform { lo: -bound, up: bound }))
}

fn require_groups(groups: usize, channels: [usize; 2]) -> Result<()> {
    if channels.iter().any(|&count| count == 0 || !count.is_multiple_of(groups)) {
        bail!("a convolution's channels {channels:?} do not each make {groups} equal groups")
    }
    Ok(())
}
