//! The layers of a ResNet, under the names that torchvision and timm give them.

use anyhow::{Result, bail, ensure};
use cudnn_safe::{Activation, Conv, weights::Weights};

/// The width and height of an input image.
pub const SIDE: usize = 224;

/// The mean of each colour in ImageNet, from 0 to 1. An input is standardised by these.
pub const MEANS: [f32; 3] = [0.485, 0.456, 0.406];

/// The standard deviations that go with the [`MEANS`].
pub const DEVIATIONS: [f32; 3] = [0.229, 0.224, 0.225];

/// The tensors of a batch norm, in the order of `BatchNormWeights`' fields.
pub(super) const NORM_TENSORS: [&str; 4] = ["weight", "bias", "running_mean", "running_var"];

/// What follows a convolution once its batch norm is folded into it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Epilogue {
    /// A bias alone.
    Bias,
    /// A bias and ReLU.
    BiasRelu,
    /// A bias, a residual and ReLU.
    BiasAddRelu,
}

/// A convolution of square images by square filters.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ConvShape {
    /// The channels of the input.
    pub inputs: usize,
    /// The width and height of the input.
    pub size: usize,
    /// The channels of the output.
    pub outputs: usize,
    /// The width and height of the filter.
    pub kernel: usize,
    /// The step between windows.
    pub stride: usize,
    /// The zeros on each side of the input.
    pub padding: usize,
    /// What is fused into it.
    pub epilogue: Epilogue,
}

impl ConvShape {
    /// The convolution, with its activation.
    pub fn conv(&self) -> Conv {
        let activation = match self.epilogue {
            Epilogue::Bias => Activation::Identity,
            Epilogue::BiasRelu | Epilogue::BiasAddRelu => Activation::Relu,
        };
        Conv::new().stride(self.stride).padding(self.padding).activation(activation)
    }

    /// The dimensions of the filter.
    pub fn filter(&self) -> [usize; 4] {
        [self.outputs, self.inputs, self.kernel, self.kernel]
    }

    /// The width and height of the output.
    pub fn output_size(&self) -> usize {
        (self.size + 2 * self.padding - self.kernel) / self.stride + 1
    }
}

/// A convolution and its batch norm.
#[derive(Debug)]
pub(super) struct Layer {
    pub(super) conv: String,
    pub(super) norm: String,
    pub(super) shape: ConvShape,
}

/// `relu(last(middle(first(x))) + shortcut(x))`, where a layer that is absent passes its input on.
#[derive(Debug)]
pub(super) struct Block<L> {
    pub(super) first: L,
    pub(super) middle: Option<L>,
    pub(super) last: L,
    pub(super) shortcut: Option<L>,
}

/// The shape of one ResNet.
#[derive(Debug)]
pub struct Architecture {
    pub(super) stem: Layer,
    pub(super) blocks: Vec<Block<Layer>>,
    /// The dimensions of the dense layer at the end: classes and features.
    pub(super) head: [usize; 2],
}

impl Architecture {
    /// ResNet-50 for ImageNet.
    pub fn resnet50() -> Self {
        Self::new(true, [3, 4, 6, 3], 1000)
    }

    /// The ResNet whose weights `checkpoint` holds, from ResNet-18 to ResNet-152.
    ///
    /// # Errors
    /// If a tensor is missing, misshapen or left over. Variants such as ResNet-D and SE-ResNet are
    /// thus refused, where ignoring their extra layers would give wrong results.
    pub fn of(checkpoint: &Weights) -> Result<Self> {
        let has = |name: String| checkpoint.contains(&name);
        let depths = [1, 2, 3, 4].map(|stage| {
            1 + (1..).take_while(|block| has(format!("layer{stage}.{block}.conv1.weight"))).count()
        });
        let classes = checkpoint.dims("fc.bias")?.iter().product();
        let architecture = Self::new(has("layer1.0.conv3.weight".into()), depths, classes);

        let tensors = architecture.tensors();
        for (name, wanted) in &tensors {
            let dims = checkpoint.dims(name)?;
            ensure!(dims == wanted, "the tensor {name} is {dims:?}, but must be {wanted:?}");
        }
        for name in checkpoint.names() {
            let known = tensors.iter().any(|(known, _)| known == name);
            if !known && !name.ends_with(".num_batches_tracked") {
                bail!("the tensor {name} has no place in a plain ResNet");
            }
        }
        Ok(architecture)
    }

    /// Every convolution, from the first to the last.
    pub fn convolutions(&self) -> impl Iterator<Item = ConvShape> {
        self.layers().map(|layer| layer.shape)
    }

    /// The number in the network's name: its layers with weights, the shortcuts aside.
    pub fn depth(&self) -> usize {
        self.blocks.iter().map(|block| 2 + usize::from(block.middle.is_some())).sum::<usize>() + 2
    }

    /// The number of classes that it tells apart.
    pub fn classes(&self) -> usize {
        self.head[0]
    }

    fn new(bottleneck: bool, depths: [usize; 4], classes: usize) -> Self {
        let shape = shape((3, SIDE), 64, 7, 2, Epilogue::BiasRelu);
        let stem = Layer { conv: "conv1".into(), norm: "bn1".into(), shape };
        // The stem and the pooling after it each halve the image.
        let mut input = (64, SIDE / 4);
        let mut blocks = Vec::new();
        for (stage, depth) in depths.into_iter().enumerate() {
            for index in 0..depth {
                let name = format!("layer{}.{index}", stage + 1);
                let stride = if stage > 0 && index == 0 { 2 } else { 1 };
                let block = Block::new(&name, bottleneck, input, 64 << stage, stride);
                input = (block.last.shape.outputs, block.last.shape.output_size());
                blocks.push(block);
            }
        }
        Self { stem, blocks, head: [classes, input.0] }
    }

    fn layers(&self) -> impl Iterator<Item = &Layer> {
        let blocks = self.blocks.iter().flat_map(|Block { first, middle, last, shortcut }| {
            [Some(first), middle.as_ref(), Some(last), shortcut.as_ref()]
        });
        [&self.stem].into_iter().chain(blocks.flatten())
    }

    /// The name and dimensions of each tensor that a checkpoint must hold.
    fn tensors(&self) -> Vec<(String, Vec<usize>)> {
        let mut tensors = Vec::new();
        for Layer { conv, norm, shape } in self.layers() {
            tensors.push((format!("{conv}.weight"), shape.filter().to_vec()));
            tensors
                .extend(NORM_TENSORS.map(|part| (format!("{norm}.{part}"), vec![shape.outputs])));
        }
        tensors.push(("fc.weight".into(), self.head.to_vec()));
        tensors.push(("fc.bias".into(), vec![self.classes()]));
        tensors
    }
}

impl Block<Layer> {
    /// `input` is the channels and the size of the block's input.
    fn new(
        name: &str,
        bottleneck: bool,
        input: (usize, usize),
        width: usize,
        stride: usize,
    ) -> Self {
        use Epilogue::{Bias, BiasAddRelu, BiasRelu};
        let layer = |conv: &str, norm: &str, shape| Layer {
            conv: format!("{name}.{conv}"),
            norm: format!("{name}.{norm}"),
            shape,
        };
        let (size, reduced) = (input.1, (width, input.1 / stride));
        let (first, middle, last) = if bottleneck {
            (
                layer("conv1", "bn1", shape(input, width, 1, 1, BiasRelu)),
                Some(layer("conv2", "bn2", shape((width, size), width, 3, stride, BiasRelu))),
                layer("conv3", "bn3", shape(reduced, 4 * width, 1, 1, BiasAddRelu)),
            )
        } else {
            (
                layer("conv1", "bn1", shape(input, width, 3, stride, BiasRelu)),
                None,
                layer("conv2", "bn2", shape(reduced, width, 3, 1, BiasAddRelu)),
            )
        };
        let outputs = last.shape.outputs;
        let shortcut = (stride > 1 || outputs != input.0)
            .then(|| layer("downsample.0", "downsample.1", shape(input, outputs, 1, stride, Bias)));
        Self { first, middle, last, shortcut }
    }
}

fn shape(
    (inputs, size): (usize, usize),
    outputs: usize,
    kernel: usize,
    stride: usize,
    epilogue: Epilogue,
) -> ConvShape {
    ConvShape { inputs, size, outputs, kernel, stride, padding: kernel / 2, epilogue }
}

#[cfg(test)]
mod tests {
    use cudnn_safe::{AnyArray, Layout, weights::Writer};

    use super::*;

    type Tensors = Vec<(String, Vec<usize>)>;

    /// Recognises a checkpoint of ResNet-10's tensors, after `change`.
    fn recognise(change: impl FnOnce(&mut Tensors)) -> Result<Architecture> {
        let mut tensors = Architecture::new(false, [1; 4], 7).tensors();
        change(&mut tensors);
        let (mut writer, mut file) = (Writer::new(), Vec::new());
        for (name, dims) in tensors {
            let zeros = vec![0_u8; dims.iter().product()];
            writer.array(name, &AnyArray::new(dims, Layout::ChannelsFirst, &zeros)?);
        }
        writer.write_to(&mut file)?;
        Architecture::of(&Weights::from_bytes(file)?)
    }

    #[test]
    fn the_networks_have_as_many_parameters_as_torchvision_states() {
        let resnet18 = Architecture::new(false, [2; 4], 1000);
        for (network, depth, parameters) in
            [(resnet18, 18, 11_689_512), (Architecture::resnet50(), 50, 25_557_032)]
        {
            let learned =
                network.tensors().into_iter().filter(|(name, _)| !name.contains("running"));
            let count: usize = learned.map(|(_, dims)| dims.iter().product::<usize>()).sum();
            assert_eq!((network.depth(), count), (depth, parameters));
        }
    }

    #[test]
    fn a_checkpoint_gives_the_depth_and_the_classes() {
        let counter = ("bn1.num_batches_tracked".into(), vec![]);
        let network = recognise(|tensors| tensors.push(counter)).unwrap();
        assert_eq!((network.depth(), network.classes()), (10, 7));
    }

    #[test]
    fn a_missing_misshapen_or_extra_tensor_is_named() {
        let error = |change: fn(&mut Tensors)| recognise(change).unwrap_err().to_string();
        let missing = error(|tensors| _ = tensors.remove(3));
        assert!(missing.starts_with("the tensor bn1.running_mean is missing"), "{missing}");
        assert_eq!(
            error(|tensors| tensors[0].1[1] = 1),
            "the tensor conv1.weight is [64, 1, 7, 7], but must be [64, 3, 7, 7]"
        );
        assert_eq!(
            error(|tensors| tensors.push(("layer1.0.se.fc1.bias".into(), vec![4]))),
            "the tensor layer1.0.se.fc1.bias has no place in a plain ResNet"
        );
    }
}
