//! The layers on candle's CPU device.

mod cases;

use candle_core::{Device::Cpu, Result, Tensor};
use cases::tests_on;

tests_on!(Cpu, 30 cases);

#[test]
fn a_transposed_convolution_keeps_the_samples_of_a_batch_apart() -> Result<()> {
    let x = Tensor::arange(0_f32, 12.0, &Cpu)?.reshape((2, 2, 3))?;
    let w = Tensor::new(&[[[1_f32]], [[10.0]]], &Cpu)?;
    let y = x.apply(&cudnn_candle::ConvTranspose1d::new(w, None, Default::default()))?;
    assert_eq!(y.to_vec3::<f32>()?, [[[30.0, 41.0, 52.0]], [[96.0, 107.0, 118.0]]]);
    Ok(())
}
