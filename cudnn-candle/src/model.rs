//! A whole network on candle's tensors.

use std::{collections::BTreeMap, fmt};

use candle_core::{DType, Device, Module, Result, Tensor, bail};
use cudnn_safe::{DataType, Net};

use crate::{execute::require_device, host, types::Wrap};

/// A network of cudnn-safe's, such as an ONNX file, that takes and gives candle's tensors. It has
/// no gradient.
///
/// ```
/// use candle_core::{Device, Tensor};
/// use cudnn_candle::cudnn_safe::{Activation, DataType, Layout, Net, dims};
///
/// let mut net = Net::new();
/// let x = net.input("x", DataType::F32, dims!["length"], Layout::ChannelsFirst)?;
/// let y = net.apply(Activation::Relu, [("x", x)])?;
/// net.output("y", y)?;
///
/// let model = cudnn_candle::Model::from_net(&net, &Device::Cpu)?;
/// let outputs = model.run([("x", &Tensor::new(&[-1.0_f32, 2.0], &Device::Cpu)?)])?;
/// assert_eq!(outputs["y"].to_vec1::<f32>()?, [0.0, 2.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Model {
    engine: Engine,
    device: Device,
    booleans: Vec<String>,
}

enum Engine {
    Interpreted(Box<Net>),
    #[cfg(feature = "cuda")]
    Compiled(Box<cudnn_safe::Model<'static>>),
}

impl Model {
    /// Compiles `net` for a CUDA device. On any other, the CPU reference interprets it, slowly.
    pub fn from_net(net: &Net, device: &Device) -> Result<Self> {
        require_device(device, &[])?;
        #[cfg(feature = "cuda")]
        if device.is_cuda() {
            return Self::compile(device, |gpu| net.compile(gpu));
        }
        Ok(Self::new(Engine::Interpreted(Box::new(net.clone())), device))
    }

    /// The model that `compile` makes on the handle that serves a CUDA device, as in
    /// `Model::compile(&device, |gpu| cudnn_onnx::load("yolo.onnx")?.compile(gpu))`.
    #[cfg(feature = "cuda")]
    pub fn compile<E: fmt::Display + Send + Sync + 'static>(
        device: &Device,
        compile: impl FnOnce(&cudnn_safe::Cudnn) -> std::result::Result<cudnn_safe::Model<'static>, E>,
    ) -> Result<Self> {
        let model = compile(&crate::cuda::handle(device.as_cuda_device()?)?);
        Ok(Self::new(Engine::Compiled(Box::new(model.map_err(candle_core::Error::wrap)?)), device))
    }

    /// Says that the input `name` is of `bool`, which candle lacks. Any value but zero is then true.
    #[must_use]
    pub fn bool_input(mut self, name: impl Into<String>) -> Self {
        self.booleans.push(name.into());
        self
    }

    /// The outputs by their names. A `bool` comes as `u8`, and an `i8` as `i32`. An input of `u32`,
    /// as candle's indices are, is read as `i64`.
    ///
    /// # Errors
    /// If a tensor is missing, unknown, on another device, or of the wrong type or shape.
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
    ) -> Result<BTreeMap<String, Tensor>> {
        let signed = inputs.into_iter().map(|(name, x)| {
            Ok((name, if x.dtype() == DType::U32 { x.to_dtype(DType::I64)? } else { x.clone() }))
        });
        let signed = signed.collect::<Result<Vec<_>>>()?;
        let inputs = Vec::from_iter(signed.iter().map(|(name, x)| (*name, x)));
        require_device(&self.device, &inputs)?;
        match &self.engine {
            Engine::Interpreted(net) => self.interpret(net, &inputs),
            #[cfg(feature = "cuda")]
            Engine::Compiled(model) => crate::cuda::run_model(
                model,
                self.device.as_cuda_device()?,
                &inputs,
                &self.booleans,
            ),
        }
    }

    /// The model as a layer, which gives its tensor to `input` and returns the only output.
    pub fn as_module<'a>(&'a self, input: &'a str) -> impl Module + 'a {
        move |x: &Tensor| {
            let outputs = self.run([(input, x)])?;
            match outputs.values().next() {
                Some(y) if outputs.len() == 1 => Ok(y.clone()),
                _ => bail!(
                    "the model has the outputs {:?}, and not just one\n  fix: `run`",
                    outputs.keys()
                ),
            }
        }
    }

    fn new(engine: Engine, device: &Device) -> Self {
        Self { engine, device: device.clone(), booleans: Vec::new() }
    }

    fn interpret(&self, net: &Net, inputs: &[(&str, &Tensor)]) -> Result<BTreeMap<String, Tensor>> {
        let arrays = inputs.iter().map(|&(name, x)| {
            let array = host::array(x)?;
            let is_boolean = self.booleans.iter().any(|boolean| boolean == name);
            Ok((name, if is_boolean { array.convert(DataType::Bool).wrap()? } else { array }))
        });
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let outputs = net.interpret(arrays.iter().map(|(name, array)| (*name, array))).wrap()?;
        let output = |(name, array)| Ok((name, host::output(&array, &self.device)?.into_tensor()));
        outputs.into_iter().map(output).collect()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("device", &self.device).finish_non_exhaustive()
    }
}
