//! The public descriptions of norms.

use super::{
    description::{Grouping, Norm},
    fused::{FusedNorm, NormGradients},
};
use crate::{
    error::Result,
    handle::Cudnn,
    ir::{
        AnyArray, AnyOperation, Backward, Operation, Ports, Real, Recipe, RecipeContext, Scalars,
        Signature, Value, public_operation,
    },
    ops::{activation::Activation, reduce::DimSet},
    shape::{Element, TensorDesc},
    tensor::{Tensor, TensorRef},
};

/// Layer normalisation: `(x − mean) / sqrt(variance + epsilon) · scale + shift`, with the mean and
/// the biased variance taken over some dimensions.
///
/// The scale and the shift are optional, and of the data's type. They have the normalised
/// dimensions. One of another rank is broadcast to `x` as in NumPy, so it can differ by sample.
///
/// In a [`Net`](crate::Net) it takes `x`, and optionally `scale`, `shift` and `residual`, and gives
/// `y`.
///
/// ```no_run
/// use cudnn_safe::{Cudnn, LayerNorm, Result, Tensor};
///
/// /// The step between two layers of a pre-norm transformer, in one kernel.
/// fn step(gpu: &Cudnn, [stream, update, scale, shift]: [&Tensor<f32>; 4]) -> Result<[Tensor<f32>; 2]> {
///     let norm = LayerNorm::new(1).epsilon(1e-6).scale(scale).shift(shift);
///     let (normalised, stream) = norm.add_forward(gpu, stream, update)?;
///     Ok([normalised, stream])
/// }
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[must_use]
pub struct LayerNorm(Norm);

impl LayerNorm {
    /// Over the last `dims` dimensions, with an epsilon of 10⁻⁵.
    pub const fn new(dims: usize) -> Self {
        Self(Norm::new(Grouping::LastDims(dims), true))
    }

    /// Over the listed dimensions, such as `&[1]` for the channels of an image.
    pub const fn over(dims: &[usize]) -> Self {
        Self(Norm::new(Grouping::Dims(DimSet::new(dims)), true))
    }
}

/// Root mean square normalisation: `x / sqrt(mean(x²) + epsilon) · scale + shift`.
///
/// Its weights and its ports are those of a [`LayerNorm`].
///
/// ```no_run
/// use cudnn_safe::{Cudnn, Layout, RmsNorm, bf16};
///
/// let gpu = Cudnn::new(0)?;
/// let tokens = gpu.zeros::<bf16>([4, 128, 4096], Layout::ChannelsFirst)?;
/// let scale = gpu.upload([4096], Layout::ChannelsFirst, &[bf16::ONE; 4096])?;
/// let y = RmsNorm::new(1).scale(&scale).forward(&gpu, &tokens)?;
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[must_use]
pub struct RmsNorm(Norm);

impl RmsNorm {
    /// Over the last `dims` dimensions, with an epsilon of 10⁻⁵, as in ONNX. PyTorch's default
    /// depends on the type.
    pub const fn new(dims: usize) -> Self {
        Self(Norm::new(Grouping::LastDims(dims), false))
    }

    /// Over the listed dimensions.
    pub const fn over(dims: &[usize]) -> Self {
        Self(Norm::new(Grouping::Dims(DimSet::new(dims)), false))
    }
}

/// Group and instance normalisation: a [`LayerNorm`] of each group of a sample's channels, over
/// those and the spatial dimensions.
///
/// The scale and the shift have one value for each channel, or are of another rank and broadcast to
/// `x`. Its ports are those of a [`LayerNorm`].
///
/// ```no_run
/// use cudnn_safe::{Activation, Cudnn, GroupNorm, Layout, f16};
///
/// let gpu = Cudnn::new(0)?;
/// let x = gpu.zeros::<f16>([2, 320, 64, 64], Layout::ChannelsLast)?;
/// let scale = gpu.upload([320], Layout::ChannelsFirst, &[f16::ONE; 320])?;
/// let y = GroupNorm::new(32).activation(Activation::Silu).scale(&scale).forward(&gpu, &x)?;
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[must_use]
pub struct GroupNorm(Norm);

impl GroupNorm {
    /// In this many equal groups, with an epsilon of 10⁻⁵.
    pub const fn new(groups: usize) -> Self {
        Self(Norm::new(Grouping::ChannelGroups(groups), true))
    }

    /// Instance normalisation, in which each channel is a group. It keeps no running statistics.
    #[doc(alias = "InstanceNorm")]
    pub const fn instance() -> Self {
        Self(Norm::new(Grouping::EachChannel, true))
    }
}

impl Norm {
    /// The norm that `operation` is, by whichever description it was added to its net.
    pub(crate) fn of(operation: &AnyOperation) -> Option<Self> {
        (operation.downcast_ref::<Self>().copied())
            .or_else(|| Some(operation.downcast_ref::<LayerNorm>()?.0))
            .or_else(|| Some(operation.downcast_ref::<RmsNorm>()?.0))
            .or_else(|| Some(operation.downcast_ref::<GroupNorm>()?.0))
    }
}

macro_rules! layers {
    ($($layer:ident),*) => {$(
        impl $layer {
            /// Sets what is added under the square root.
            pub const fn epsilon(self, epsilon: f64) -> Self {
                Self(Norm { epsilon: Real(epsilon), ..self.0 })
            }

            /// Applies `activation` last, after any scale, shift and residual.
            pub const fn activation(self, activation: Activation) -> Self {
                Self(Norm { activation, ..self.0 })
            }

            /// Whether any residual is added after the activation instead, as in a U-Net's blocks.
            pub const fn residual_after_activation(self, residual_after_activation: bool) -> Self {
                Self(Norm { residual_after_activation, ..self.0 })
            }

            /// [`FusedNorm::add_forward`] as an operation of a [`Net`](crate::Net). It also takes
            /// `addend`, and gives `sum` after `y`.
            #[doc(hidden)]
            pub const fn with_addend(self) -> Self {
                Self(self.0.with_addend())
            }

            /// Multiplies the normalised values by `scale`, which PyTorch calls `weight`.
            pub fn scale<T: Element>(self, scale: &TensorRef<T>) -> FusedNorm<'_, T> {
                FusedNorm::new(self.0).scale(scale)
            }

            /// Adds `shift`, which PyTorch calls `bias`, after any scale.
            pub fn shift<T: Element>(self, shift: &TensorRef<T>) -> FusedNorm<'_, T> {
                FusedNorm::new(self.0).shift(shift)
            }

            /// Adds `residual`, which has the dimensions of `x`, after any shift.
            pub fn residual<T: Element>(self, residual: &TensorRef<T>) -> FusedNorm<'_, T> {
                FusedNorm::new(self.0).residual(residual)
            }

            /// Normalises `x`, with no scale or shift.
            pub fn forward<T: Element>(
                &self,
                gpu: &Cudnn,
                x: impl AsRef<TensorRef<T>>,
            ) -> Result<Tensor<T>> {
                FusedNorm::new(self.0).forward(gpu, x)
            }

            /// As [`forward`](Self::forward), into `y`.
            pub fn forward_into<T: Element>(
                &self,
                gpu: &Cudnn,
                x: impl AsRef<TensorRef<T>>,
                y: impl AsMut<TensorRef<T>>,
            ) -> Result<()> {
                FusedNorm::new(self.0).forward_into(gpu, x, y)
            }

            /// The gradient of `x` in [`forward`](Self::forward), from the output's gradient `dy`.
            pub fn backward<T: Element>(
                &self,
                gpu: &Cudnn,
                x: impl AsRef<TensorRef<T>>,
                dy: impl AsRef<TensorRef<T>>,
            ) -> Result<Tensor<T>> {
                FusedNorm::new(self.0).backward(gpu, x, dy).map(|NormGradients { data, .. }| data)
            }
        }

        /// For all of [`FusedNorm`]'s calls with no weights.
        impl<T> From<$layer> for FusedNorm<'_, T> {
            fn from(layer: $layer) -> Self {
                Self::new(layer.0)
            }
        }

        public_operation!($layer);

        impl Operation for $layer {
            fn signature(&self) -> Signature {
                self.0.signature()
            }

            fn attributes(&self) -> Vec<String> {
                self.0.attributes()
            }

            fn validate(&self) -> Result<()> {
                self.0.validate()
            }

            fn take_scalars(&mut self) -> Scalars {
                self.0.take_scalars()
            }

            fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
                self.0.output_shapes(inputs)
            }

            fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
                self.0.recipes(context)
            }

            fn reference(
                &self,
                inputs: &Ports<&AnyArray>,
                outputs: &Ports<TensorDesc>,
            ) -> Result<Ports<AnyArray>> {
                self.0.reference(inputs, outputs)
            }

            fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
                self.0.gradient(node)
            }
        }
    )*};
}
layers!(LayerNorm, RmsNorm, GroupNorm);
