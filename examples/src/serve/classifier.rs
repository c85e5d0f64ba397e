//! A batch of pictures of any sizes, from the host through an ONNX model and back.

use anyhow::{Result, bail, ensure};
use cudnn_onnx::OnnxFile;
use cudnn_safe::{CompileOptions, Cudnn, Dim, Layout, Model, Preprocess, Softmax};
use image::RgbImage;

use crate::resnet::{DEVIATIONS, MEANS};

/// A model that turns `[batch, 3, side, side]` in `f32` into `[batch, classes]` of logits.
#[derive(Debug)]
pub struct Classifier {
    model: Model<'static>,
    side: usize,
    /// The sizes that batches are padded to, in rising order. Each is compiled once.
    batches: Vec<usize>,
}

impl Classifier {
    /// The side and the largest batch are the file's own, where it fixes them.
    pub fn new(gpu: &Cudnn, file: &OnnxFile, side: usize, batch: usize) -> Result<Self> {
        let inputs = file.inputs();
        let [input] = inputs[..] else { bail!("a classifier has one input, not {}", inputs.len()) };
        let fixed = |dim: usize| match input.dims()?.get(dim)? {
            Some(Dim::Fixed(size)) => Some(*size),
            _ => None,
        };
        let batches = match fixed(0) {
            Some(batch) => vec![batch],
            None => {
                (0..=batch.next_power_of_two().ilog2()).map(|bits| batch.min(1 << bits)).collect()
            }
        };
        // `warm_up` runs every shape that will come.
        let model = file.compile_with(gpu, &CompileOptions::new().compile_ahead(false))?;
        Ok(Self { model, side: fixed(2).unwrap_or(side), batches })
    }

    /// The most pictures that it takes at once.
    pub fn batch(&self) -> usize {
        self.batches.last().copied().unwrap_or(1)
    }

    /// Runs each size of batch, so that no request on this handle waits for a compilation.
    pub fn warm_up(&self, gpu: &Cudnn) -> Result<()> {
        let black = RgbImage::new(8, 8);
        self.batches.iter().try_for_each(|&size| self.classify(gpu, &vec![&black; size]).map(drop))
    }

    /// The probability of each class, for each picture. Only the last line waits for the GPU.
    pub fn classify(&self, gpu: &Cudnn, pictures: &[&RgbImage]) -> Result<Vec<Vec<f32>>> {
        let (side, count) = (self.side, pictures.len());
        let padded = self.batches.iter().copied().find(|&size| size >= count).unwrap_or(count);
        let preprocess = Preprocess::center_crop(side, side.saturating_mul(8) / 7)
            .antialias(true)
            .normalize(MEANS.map(f64::from), DEVIATIONS.map(f64::from));
        let mut batch = gpu.zeros::<f32>([padded, 3, side, side], Layout::ChannelsFirst)?;
        for (row, picture) in pictures.iter().enumerate() {
            let dims = [1, 3, picture.height() as usize, picture.width() as usize];
            let (pixels, _) = gpu.upload_async(dims, Layout::ChannelsLast, gpu.pin(picture)?)?;
            preprocess.forward_into(gpu, &pixels, batch.narrow_mut(0, row..row + 1)?)?;
        }
        let logits = self.model.run::<f32>(gpu, &batch)?;
        let &[rows, classes @ 1..=usize::MAX] = logits.dims() else {
            bail!("a classifier gives [batch, classes], not {:?}", logits.dims());
        };
        ensure!(rows == padded, "the model gave {rows} results for a batch of {padded}");
        let probabilities = gpu.download_async(&Softmax::new(1).forward(gpu, &logits)?)?;
        Ok(probabilities.wait()?.chunks(classes).take(count).map(<[_]>::to_vec).collect())
    }
}
