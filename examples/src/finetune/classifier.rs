//! A ResNet with a new head, which augments its own input.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use cudnn_safe::{
    AnyTensor, Binary, CrossEntropy, Cudnn, GridPadding, GridSample, Layout, Softmax, Storable,
    Tensor, Transfer, bf16, dims,
    weights::{Weights, Writer},
};
use cudnn_train::{Forward, Optimizer, Parameters, Trainer};
use fastrand::Rng;

use super::Batch;
use crate::resnet::{Architecture, DEVIATIONS, MEANS};

/// The head starts from nothing, so it learns this much faster than the rest.
const HEAD_FACTOR: f64 = 10.0;
const WEIGHT_DECAY: f64 = 0.05;

/// The least share of a picture's side that training shows.
const LEAST_ZOOM: f32 = 0.8;

/// A saved model's metadata. No folder's name has the separator in it.
const CLASSES_KEY: &str = "classes";
const SIDE_KEY: &str = "side";
const SEPARATOR: &str = "/";

/// What a classifier is made for.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// The names of the classes.
    pub classes: Vec<String>,
    /// The width and height of the pictures that the network sees.
    pub side: u32,
    /// The pictures in a step. A shorter batch is filled up with repeats.
    pub batch: usize,
    /// Whether all but the head is frozen.
    pub head_only: bool,
}

impl Recipe {
    /// The largest side that a picture may be scaled to.
    pub const MAX_SIDE: u32 = 2048;

    /// For classifying with a model that [`Classifier::save`] wrote.
    pub fn of(model: &Weights) -> Result<Self> {
        let get = |key| model.metadata().get(key).context("it is no model that finetune saved");
        let classes = Vec::from_iter(get(CLASSES_KEY)?.split(SEPARATOR).map(str::to_owned));
        let side = get(SIDE_KEY)?.parse().ok().filter(|side| (1..=Self::MAX_SIDE).contains(side));
        ensure!(model.dims("fc.bias")? == [classes.len()], "its classes do not fit its head");
        Ok(Self { classes, side: side.context("its side is damaged")?, batch: 1, head_only: true })
    }
}

/// A ResNet on the GPU, in `bf16`.
#[derive(Debug)]
pub struct Classifier<'a> {
    gpu: &'a Cudnn,
    recipe: &'a Recipe,
    trainer: Trainer<'a>,
}

impl<'a> Classifier<'a> {
    /// `parameters` are those of `architecture`, with a head for the recipe's classes.
    pub fn new(
        gpu: &'a Cudnn,
        architecture: Architecture,
        mut parameters: Parameters,
        recipe: &'a Recipe,
    ) -> Result<Self> {
        let is_head = |name: &str| name.starts_with("fc.");
        parameters.freeze(|name| recipe.head_only && !is_head(name));
        parameters.scale_learning_rate(|name, _| if is_head(name) { HEAD_FACTOR } else { 1.0 });
        parameters.scale_weight_decay(|_, dims| if dims.len() > 1 { 1.0 } else { 0.0 });

        let optimizer = Optimizer::adamw(0.0).weight_decay(WEIGHT_DECAY);
        let trainer = Trainer::new(gpu, &parameters, optimizer, move |forward| {
            let logits = architecture.logits(gpu, forward, &images(gpu, forward, recipe)?)?;
            if !forward.is_training() {
                let logits = gpu.convert::<f32>(&logits, Layout::ChannelsFirst)?;
                return Ok(forward.output("odds", &Softmax::new(1).forward(gpu, &logits)?)?);
            }
            let labels =
                forward.input::<i32>("labels", dims![recipe.batch], Layout::ChannelsLast)?;
            Ok(forward.minimize(&CrossEntropy::new().forward(gpu, &logits, &labels)?)?)
        })?;
        Ok(Self { gpu, recipe, trainer })
    }

    /// Queues a step on a random part of each picture, mirrored or not, and gives its loss.
    pub fn learn(&mut self, batch: &Batch, rate: f64, rng: &mut Rng) -> Result<Transfer<f32>> {
        let view = |_| {
            let zoom = 1.0 - (1.0 - LEAST_ZOOM) * rng.f32();
            let [x, y] = [(); 2].map(|()| (1.0 - zoom) * (2.0 * rng.f32() - 1.0));
            [if rng.bool() { zoom } else { -zoom }, zoom, x, y]
        };
        let views = Vec::from_iter((0..self.recipe.batch).flat_map(view));
        let labels = Vec::from_iter(batch.samples.iter().map(|sample| sample.label as i32));
        let (views, labels) = (self.upload(&[4], &views)?, self.upload(&[], &labels)?);
        let pixels = self.pixels(batch)?;
        self.trainer.set_learning_rate(rate)?;
        let inputs = [("pixels", &pixels), ("views", &views), ("labels", &labels)];
        Ok(self.gpu.download_async(self.trainer.step(inputs)?["loss"].downcast_ref()?)?)
    }

    /// The likeliest class of each picture, and its probability.
    pub fn classify(&self, batch: &Batch) -> Result<Vec<(usize, f32)>> {
        let outputs = self.trainer.evaluate([("pixels", &self.pixels(batch)?)])?;
        let odds = self.gpu.download(outputs["odds"].downcast_ref::<f32>()?)?;
        let rows = odds.chunks(self.recipe.classes.len()).take(batch.samples.len());
        let best = |row: &[f32]| row.iter().copied().enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        Ok(rows.filter_map(best).collect())
    }

    /// Saves the weights under PyTorch's names, with what [`Recipe::of`] reads.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut writer = Writer::new();
        self.trainer.parameters()?.iter().for_each(|(name, array)| _ = writer.array(name, array));
        writer.metadata(CLASSES_KEY, self.recipe.classes.join(SEPARATOR));
        writer.metadata(SIDE_KEY, self.recipe.side.to_string());
        Ok(writer.metadata("format", "pt").save(path)?)
    }

    fn pixels(&self, batch: &Batch) -> Result<AnyTensor> {
        let side = self.recipe.side as usize;
        self.upload(&[3, side, side], &batch.pixels)
    }

    /// A whole batch of items of `dims`, whose copy overlaps the step before.
    fn upload<T: Storable>(&self, dims: &[usize], values: &[T]) -> Result<AnyTensor> {
        let dims = [&[self.recipe.batch], dims].concat();
        let mut pinned = self.gpu.pinned_zeros(dims.iter().product())?;
        pinned
            .chunks_mut(values.len())
            .for_each(|part| part.copy_from_slice(&values[..part.len()]));
        Ok(self.gpu.upload_async(dims, Layout::ChannelsLast, pinned)?.0.into())
    }
}

/// The input `pixels`, standardised. In training, a row of `views` has the scale and then the offset
/// of the part of each picture to show, across and down.
fn images(gpu: &Cudnn, forward: &Forward, recipe: &Recipe) -> Result<Tensor<bf16>> {
    let (batch, side, layout) = (recipe.batch, recipe.side as usize, Layout::ChannelsLast);
    let pixels = forward.input::<u8>("pixels", dims![batch, 3, side, side], layout)?;
    let mut x = gpu.convert::<f32>(&pixels, layout)?;
    if forward.is_training() {
        let views = forward.input::<f32>("views", dims![batch, 4], layout)?;
        let [scale, offset] = views.reshape(gpu, [batch, 1, 1, 4])?.chunk(3)?;
        let centre = |index: usize| (2 * index + 1) as f32 / side as f32 - 1.0;
        let centres = (0..side * side).flat_map(|at| [centre(at % side), centre(at / side)]);
        let whole =
            gpu.upload([1, side, side, 2], Layout::ChannelsFirst, &Vec::from_iter(centres))?;
        let grid = Binary::Add.forward(gpu, Binary::Mul.forward(gpu, &whole, scale)?, offset)?;
        x = GridSample::linear().padding(GridPadding::Border).forward(gpu, &x, grid)?;
    }
    let colours = |shares: [f32; 3]| gpu.upload([1, 3, 1, 1], layout, &shares.map(|x| 255.0 * x));
    x = Binary::Sub.forward(gpu, &x, colours(MEANS)?)?;
    Ok(gpu.convert(&Binary::Div.forward(gpu, &x, colours(DEVIATIONS)?)?, layout)?)
}
