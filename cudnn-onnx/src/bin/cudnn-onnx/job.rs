//! What `run` and `bench` share: a model with its inputs, and the way to the GPU.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use cudnn_onnx::{OnnxFile, TensorInfo};
use cudnn_safe::{
    AnyArray, AnyTensor, CompileOptions, Cudnn, Layout, Model, Net, Options, bf16, f16,
    weights::Weights,
};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::npy;

pub(crate) type Arrays = BTreeMap<String, AnyArray>;

#[derive(clap::Args)]
pub(crate) struct Settings {
    /// The ONNX file
    model: PathBuf,
    /// Tensors under the names of the model's inputs. Any others are ignored
    #[arg(long, value_name = "FILE.safetensors")]
    inputs: Option<PathBuf>,
    /// One input from NumPy, in the place of any that --inputs has
    #[arg(long, value_name = "NAME=FILE.npy")]
    input: Vec<String>,
    /// The type in which to compute what the model computes in f32
    #[arg(long, value_enum, ignore_case = true, default_value_t = Precision::F32)]
    precision: Precision,
    /// The time to spend on finding the fastest kernel for each layer. The choice is cached
    #[arg(long, value_name = "MS", default_value_t = 0)]
    tune: u32,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    #[value(alias = "fp16")]
    F16,
    Bf16,
    #[value(alias = "fp32")]
    F32,
}

/// A model and its inputs.
pub(crate) struct Job {
    pub(crate) file: OnnxFile,
    pub(crate) inputs: Arrays,
    tuning: Duration,
}

impl Settings {
    /// Reads the model and those inputs that are given, and makes constants of any that decide shapes.
    pub(crate) fn load(&self) -> Result<Job> {
        let file = cudnn_onnx::load(&self.model)?;
        let mut file = match self.precision {
            Precision::F16 => file.precision::<f16>(),
            Precision::Bf16 => file.precision::<bf16>(),
            Precision::F32 => file,
        };
        let mut inputs = self.read_inputs(&file)?;
        let deciding: Vec<_> = file.shape_inputs().into_iter().cloned().collect();
        for input in deciding {
            let Some(array) = inputs.remove(input.name()) else {
                return Err(missing(&file, &input));
            };
            file = file.with_constant(input.name(), array)?;
        }
        Ok(Job { file, inputs, tuning: Duration::from_millis(self.tune.into()) })
    }

    fn read_inputs(&self, file: &OnnxFile) -> Result<Arrays> {
        let mut arrays = Arrays::new();
        for argument in &self.input {
            let (name, path) = split_at_name(file, argument, "--input", "FILE.npy")?;
            let array = npy::read(path.as_ref()).with_context(|| format!("{path:?}"))?;
            ensure!(arrays.insert(name.into(), array).is_none(), "{name:?} is given twice");
        }
        let saved = self.inputs.as_ref().map(Weights::open).transpose()?;
        for input in file.inputs() {
            let (name, Some(wanted)) = (input.name(), input.data_type()) else { continue };
            if let Some(saved) = saved.as_ref().filter(|_| !arrays.contains_key(name)) {
                let array = saved.array(name).or_else(|error| {
                    file.require_supported()?;
                    Err(anyhow::Error::from(error))
                });
                arrays.insert(name.into(), array?);
            }
            let given = arrays.get(name).map_or(wanted, AnyArray::data_type);
            ensure!(
                given == wanted,
                "the input {input} cannot be {given}\n  fix: save it as {wanted}"
            );
        }
        Ok(arrays)
    }
}

/// Nobody should have to find an input only to learn that the model cannot run.
pub(crate) fn missing(file: &OnnxFile, input: &TensorInfo) -> anyhow::Error {
    let missing = || anyhow::anyhow!("the input {input} is missing\n  fix: --inputs or --input");
    file.require_supported().map_or_else(Into::into, |()| missing())
}

/// An input's name and the rest, from `NAME=REST`. Both may have equals signs.
pub(crate) fn split_at_name<'a>(
    file: &'a OnnxFile,
    argument: &'a str,
    flag: &str,
    rest: &str,
) -> Result<(&'a str, &'a str)> {
    let names: Vec<_> = file.inputs().into_iter().map(TensorInfo::name).collect();
    let split = |&name: &&'a str| Some((name, argument.strip_prefix(name)?.strip_prefix('=')?));
    names.iter().filter_map(split).max().with_context(|| {
        format!("{flag} {argument:?} must be NAME={rest}, with a name among {names:?}")
    })
}

impl Job {
    pub(crate) fn shapes(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.inputs.iter().map(|(name, x)| (name.as_str(), x.dims()))
    }

    pub(crate) fn net(&self) -> Result<Net> {
        Ok(self.file.net_for_shapes(self.shapes())?)
    }

    /// Compiles the model, with a bar on a terminal, and uploads the inputs.
    pub(crate) fn compile(&self) -> Result<Compiled> {
        // Whatever is wrong with the model is said on a machine with no GPU too.
        self.net()?;
        let gpu = Cudnn::new(0).context("cannot open a GPU (`run --reference` needs none)")?;
        let gpu = gpu.with_options(Options::new().tune(self.tuning));
        let model = self.file.compile_with(&gpu, &CompileOptions::new().compile_ahead(false))?;

        let verb = if self.tuning.is_zero() { "compiling" } else { "tuning" };
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} steps, {elapsed}")?;
        let bar = ProgressBar::no_length().with_style(style).with_message(verb);
        let bar = bar.with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(200));
        model.prepare(&gpu, self.shapes(), |done, steps| {
            bar.set_length(steps as u64);
            bar.set_position(done as u64);
        })?;

        let upload = |(name, x): (&String, &AnyArray)| {
            Ok((name.clone(), x.upload(&gpu, Layout::ChannelsFirst)?))
        };
        let inputs = self.inputs.iter().map(upload).collect::<Result<_>>()?;
        Ok(Compiled { gpu, model, inputs })
    }
}

/// A job on the GPU.
pub(crate) struct Compiled {
    pub(crate) gpu: Cudnn,
    pub(crate) model: Model<'static>,
    inputs: Vec<(String, AnyTensor)>,
}

impl Compiled {
    /// Queues one run.
    pub(crate) fn run(&self) -> Result<BTreeMap<String, AnyTensor>> {
        let inputs = self.inputs.iter().map(|(name, x)| (name.as_str(), x));
        Ok(self.model.run_named(&self.gpu, inputs)?)
    }
}
