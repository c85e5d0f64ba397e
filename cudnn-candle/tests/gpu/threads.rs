//! Order with candle's own work, on each of its kinds of stream.

use std::thread;

use candle_core::{DType, Device, Module, Result, Tensor};
use cudnn_candle::{
    Conv2d, Conv2dConfig, Model,
    cudnn_safe::{Activation, DataType, Layout, Net, dims},
};

use crate::fixture::{exclusive, shared};

/// Large enough that the GPU falls behind the host.
const DIMS: (usize, usize, usize, usize) = (1, 4, 512, 512);

/// Doubles each element.
fn doubler(device: &Device) -> Result<Conv2d> {
    let weight = Tensor::new(&[2.0_f32; 4], device)?.reshape((4, 1, 1, 1))?;
    Ok(Conv2d::new(weight, None, Conv2dConfig { groups: 4, ..Default::default() }))
}

fn relu(device: &Device) -> Result<Model> {
    let mut net = Net::new();
    let x = net
        .input("x", DataType::F32, dims![DIMS.0, DIMS.1, DIMS.2, DIMS.3], Layout::ChannelsFirst)
        .unwrap();
    let y = net.apply(Activation::Relu, [("x", x)]).unwrap();
    net.output("y", y).unwrap();
    Model::from_net(&net, device)
}

/// Has candle, a layer and a model take turns. Each input is dropped while work on it is queued.
fn take_turns(device: &Device, conv: &Conv2d, model: &Model, start: f64) -> Result<Tensor> {
    let x = (Tensor::zeros(DIMS, DType::F32, device)? + start)?;
    (0..8).try_fold(x, |x, _| x.apply(conv)?.affine(0.5, 1.0)?.apply(&model.as_module("x")))
}

fn assert_all(y: &Tensor, expected: f64) -> Result<()> {
    let values = y.flatten_all()?.to_vec1::<f32>()?;
    assert_eq!(values.iter().find(|&&value| f64::from(value) != expected), None, "not {expected}");
    Ok(())
}

#[test]
fn threads_that_start_and_end_share_layers_and_a_model() -> Result<()> {
    let device: &Device = &shared();
    let (conv, model) = (doubler(device)?, relu(device)?);
    // The first round loads the kernels, which would wait for the GPU.
    assert_all(&take_turns(device, &conv, &model, 0.0)?, 8.0)?;
    let work = |start: f64| {
        assert_all(&take_turns(device, &conv, &model, start)?, start + 8.0)?;
        // The thread ends with frees still queued, on which the driver would hang.
        take_turns(device, &conv, &model, start).map(drop)
    };
    for round in 0..3 {
        thread::scope(|scope| {
            let threads =
                [0, 1, 2, 3].map(|index| scope.spawn(move || work(f64::from(4 * round + index))));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
    }
    Ok(())
}

#[test]
fn the_result_of_a_thread_that_has_ended_is_whole() -> Result<()> {
    let device: &Device = &shared();
    let work = || take_turns(device, &doubler(device)?, &relu(device)?, 5.0);
    assert_all(&thread::scope(|scope| scope.spawn(work).join().unwrap())?, 13.0)
}

#[test]
fn a_device_with_a_stream_of_its_own_is_ordered_too() -> Result<()> {
    let (_alone, device) = (exclusive(), Device::new_cuda_with_stream(0)?);
    assert_all(&take_turns(&device, &doubler(&device)?, &relu(&device)?, 1.0)?, 9.0)
}

#[test]
fn a_tensor_of_another_device_is_refused() -> Result<()> {
    let (device, x) = (shared(), Tensor::zeros((1, 4, 1, 1), DType::F32, &Device::Cpu)?);
    let error = doubler(&device)?.forward(&x).unwrap_err();
    assert!(error.to_string().contains("to_device"), "{error}");
    Ok(())
}

#[test]
fn candle_is_not_made_to_track_its_buffers() -> Result<()> {
    let device = shared();
    doubler(&device)?.forward(&Tensor::zeros((1, 4, 2, 2), DType::F32, &device)?)?;
    assert!(!device.as_cuda_device()?.cuda_stream().context().is_in_multi_stream_mode());
    Ok(())
}
