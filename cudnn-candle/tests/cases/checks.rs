//! What must hold on every device.

use candle_core::{DType, Device, Module, ModuleT, Result, Tensor};
use cudnn_candle::{
    Activation, Conv2d, Conv2dConfig, Conv3dConfig, Model, Optimizer, Pool, SGD, VarBuilder,
    VarMap,
    cudnn_safe::{self, DataType, Layout, Net, dims},
};
use fastrand::Rng;

use super::{compare, noise};

/// A network's source, with either crate as its import. It returns its result and its batch norm's
/// running statistics.
macro_rules! network {
    ($name:ident, $nn:ident) => {
        fn $name(weights: VarBuilder<'_>, x: &Tensor) -> Result<[Tensor; 4]> {
            use $nn as nn;
            let grouped = nn::Conv2dConfig { padding: 1, groups: 2, ..Default::default() };
            let upsampling = nn::ConvTranspose2dConfig { stride: 2, ..Default::default() };
            let padded = nn::ConvTranspose1dConfig { padding: 1, stride: 2, ..Default::default() };
            let conv = nn::conv2d(2, 4, 3, grouped, weights.pp("conv"))?;
            let norm = nn::batch_norm(4, 1e-3, weights.pp("norm"))?;
            let y = x.apply(&conv)?.apply_t(&norm, true)?.apply(&nn::Activation::Relu)?;
            let y = y.apply(&nn::conv_transpose2d(4, 4, 2, upsampling, weights.pp("up"))?)?;
            let y = y.apply(&nn::group_norm(2, 4, 1e-3, weights.pp("groups"))?)?.flatten_from(2)?;
            let y =
                y.apply(&nn::conv1d_no_bias(4, 3, 5, Default::default(), weights.pp("line"))?)?;
            let y = y.apply(&nn::conv_transpose1d(3, 6, 4, padded, weights.pp("longer"))?)?;
            let y = y.transpose(1, 2)?.apply(&nn::layer_norm(6, 1e-3, weights.pp("layer"))?)?;
            let y = y.apply(&nn::rms_norm(6, 1e-3, weights.pp("rms"))?)?;
            let folded = x.apply(&conv.absorb_bn(&norm)?)?;
            Ok([y, folded, norm.running_mean().clone(), norm.running_var().clone()])
        }
    };
}
network!(theirs, candle_nn);
network!(ours, cudnn_candle);

pub(crate) fn a_network_changes_only_its_import(device: &Device) -> Result<()> {
    let (rng, variables) = (&mut Rng::with_seed(1), VarMap::new());
    let x = noise(rng, &[2, 2, 4, 3]);
    theirs(VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu), &x)?;
    let mut names = Vec::from_iter(variables.data().lock().unwrap().clone());
    names.sort_by(|(a, _), (b, _)| a.cmp(b));
    let weights = names.into_iter().map(|(name, old)| {
        let values = noise(rng, old.dims());
        (name.clone(), if name.ends_with("running_var") { values.abs().unwrap() } else { values })
    });
    let weights = std::collections::HashMap::from_iter(weights);
    let on = |device| VarBuilder::from_tensors(weights.clone(), DType::F32, device);

    let (actual, expected) =
        (ours(on(device), &x.to_device(device)?)?, theirs(on(&Device::Cpu), &x)?);
    let names = ["the result", "the folded result", "the running mean", "the running variance"];
    (0..4).try_for_each(|index| compare(names[index], &actual[index], &expected[index]))
}

/// candle's gradients of these have constants of six digits, so only the results are compared.
pub(crate) fn the_gelus_and_swiglu_follow_a_convolution(device: &Device) -> Result<()> {
    use Activation::{Gelu, GeluPytorchTanh, NewGelu, Swiglu};
    let rng = &mut Rng::with_seed(2);
    let (x, w) = (noise(rng, &[1, 3, 4, 4]), noise(rng, &[2, 3, 3, 3]));
    let conv = Conv2d::new(w.to_device(device)?, None, Conv2dConfig::default());
    for activation in [Gelu, NewGelu, GeluPytorchTanh, Swiglu] {
        let y = conv.clone().with_activation(activation).forward(&x.to_device(device)?)?;
        compare(&format!("{activation:?}"), &y, &x.conv2d(&w, 0, 1, 1, 1)?.apply(&activation)?)?;
    }
    Ok(())
}

pub(crate) fn candles_optimiser_trains_layers_that_candle_lacks(device: &Device) -> Result<()> {
    let (rng, variables) = (&mut Rng::with_seed(3), VarMap::new());
    let weights = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
    let config = Conv3dConfig::default().padding([0, 1, 1]);
    let down = cudnn_candle::conv3d(1, 2, [1, 3, 3], config, weights.pp("down"))?;
    let up = cudnn_candle::conv_transpose3d(2, 1, [1, 3, 3], config, weights.pp("up"))?;
    assert_eq!([down.weight().dims(), up.weight().dims()], [[2, 1, 1, 3, 3]; 2]);

    let mut draw = |like: &Tensor| {
        candle_core::Var::from_tensor(&(noise(rng, like.dims()) * 0.3)?.to_device(device)?)
    };
    let [w, v] = [draw(down.weight())?, draw(up.weight())?];
    let down = cudnn_candle::Conv3d::new(w.as_tensor().clone(), None, config);
    let up = cudnn_candle::ConvTranspose3d::new(v.as_tensor().clone(), None, config);
    let (x, mut sgd) =
        (noise(rng, &[1, 1, 2, 4, 4]).to_device(device)?, SGD::new(vec![w, v], 0.3)?);
    let mut losses = Vec::new();
    for _ in 0..12 {
        let loss = cudnn_candle::loss::mse(&x.apply(&down)?.apply(&up)?, &x)?;
        sgd.backward_step(&loss)?;
        losses.push(loss.to_scalar::<f32>()?);
    }
    assert!(losses[11] < 0.5 * losses[0], "{losses:?}");
    Ok(())
}

pub(crate) fn odd_tensors_pass_through(device: &Device) -> Result<()> {
    let line = Tensor::new(&[[[1.0_f32, 5.0, 2.0, 4.0, 3.0]]], device)?;
    let overlapping = line.unfold(2, 3, 1)?;
    let y = overlapping.apply(&Pool::max([1, 3]))?.flatten_all()?;
    assert_eq!(y.to_vec1::<f32>()?, [5.0, 5.0, 4.0]);
    let y = line.apply(&Pool::max([2]).ceil_mode(true))?.flatten_all()?;
    assert_eq!(y.to_vec1::<f32>()?, [5.0, 4.0, 3.0]);

    let conv = Conv2d::new(
        Tensor::new(&[[[[1.0_f32]]], [[[2.0]]]], device)?,
        None,
        Conv2dConfig::default(),
    );
    assert_eq!(line.unsqueeze(0)?.narrow(0, 1, 0)?.apply(&conv)?.dims(), [0, 2, 1, 5]);
    Ok(())
}

pub(crate) fn bad_operands_are_errors(device: &Device) -> Result<()> {
    let zeros = |dims: &[usize]| Tensor::zeros(dims, DType::F32, device).unwrap();
    let conv = |config| Conv2d::new(zeros(&[2, 2, 3, 3]), None, config);
    let (plain, x) = (Conv2dConfig::default(), zeros(&[1, 2, 4, 4]));
    let weights = || VarBuilder::zeros(DType::F32, device);
    let norm = cudnn_candle::batch_norm(2, 1e-5, weights())?;
    let outcomes = [
        (conv(plain).forward(&zeros(&[1, 2, 2, 2])).map(drop), "window"),
        (conv(plain).forward(&zeros(&[1, 3, 4, 4])).map(drop), "3 channels"),
        (conv(plain).forward(&zeros(&[1, 2, 4])).map(drop), "4 dimensions"),
        (conv(plain).forward(&Tensor::zeros(x.shape(), DType::U32, device)?).map(drop), "U32"),
        (conv(plain).forward(&Tensor::zeros(x.shape(), DType::F64, device)?).map(drop), "f64"),
        (conv(Conv2dConfig { stride: 0, ..plain }).forward(&x).map(drop), "stride"),
        (conv(Conv2dConfig { padding: usize::MAX, ..plain }).forward(&x).map(drop), "padding"),
        (conv(plain).with_activation(Activation::Relu).absorb_bn(&norm).map(drop), "activation"),
        (
            cudnn_candle::conv2d(2, 2, 1, Conv2dConfig { groups: 0, ..plain }, weights()).map(drop),
            "0 equal groups",
        ),
        (cudnn_candle::group_norm(0, 2, 1e-5, weights()).map(drop), "one group"),
        (Pool::max([2, 2]).stride([0, 1]).forward(&x).map(drop), "stride"),
        (norm.forward_t(&zeros(&[1, 2, 1, 1]), true).map(drop), "more than one value"),
    ];
    let wrong = outcomes.into_iter().filter(|(outcome, says)| {
        !outcome.as_ref().is_err_and(|error| error.to_string().contains(says))
    });
    let wrong = Vec::from_iter(wrong);
    assert!(wrong.is_empty(), "{wrong:#?}");
    Ok(())
}

pub(crate) fn a_model_takes_and_gives_candles_types(device: &Device) -> Result<()> {
    let build = || -> cudnn_safe::Result<Net> {
        let mut net = Net::new();
        let x = net.input("x", DataType::F32, dims!["batch", 2, 2], Layout::ChannelsLast)?;
        let keep = net.input("keep", DataType::Bool, dims![2], Layout::ChannelsFirst)?;
        let ids = net.input("ids", DataType::I64, dims![2], Layout::ChannelsFirst)?;
        let y = net.apply(cudnn_safe::Activation::Relu, [("x", x)])?;
        [("y", y), ("kept", keep), ("same", ids)]
            .into_iter()
            .try_for_each(|(name, y)| net.output(name, y))?;
        Ok(net)
    };
    let model = Model::from_net(&build().unwrap(), device)?.bool_input("keep");
    let (keep, ids) = (Tensor::new(&[0_u8, 7], device)?, Tensor::new(&[3_u32, 4], device)?);
    for batch in [1, 3] {
        let x = noise(&mut Rng::with_seed(4), &[2, 2, batch]);
        let outputs = model.run([
            ("x", &x.to_device(device)?.transpose(0, 2)?),
            ("keep", &keep),
            ("ids", &ids),
        ])?;
        compare("the output", &outputs["y"], &x.transpose(0, 2)?.relu()?)?;
        assert_eq!(outputs["kept"].to_vec1::<u8>()?, [0, 1]);
        assert_eq!(outputs["same"].to_vec1::<i64>()?, [3, 4]);
    }
    assert!(model.as_module("ids").forward(&ids).is_err());

    let mut net = Net::new();
    let x = net.input("x", DataType::F32, dims![2], Layout::ChannelsFirst).unwrap();
    let y = net.apply(cudnn_safe::Activation::Relu, [("x", x)]).unwrap();
    net.output("y", y).unwrap();
    let y = Tensor::new(&[-1.0_f32, 2.0], device)?
        .apply(&Model::from_net(&net, device)?.as_module("x"))?;
    assert_eq!(y.to_vec1::<f32>()?, [0.0, 2.0]);
    Ok(())
}

/// The tests that each device has.
macro_rules! tests_on {
    ($device:expr, $count:literal cases) => {
        tests_on!(@checks $device;
            a_network_changes_only_its_import,
            the_gelus_and_swiglu_follow_a_convolution,
            candles_optimiser_trains_layers_that_candle_lacks,
            odd_tensors_pass_through,
            bad_operands_are_errors,
            a_model_takes_and_gives_candles_types);
        tests_on!(@types $device, $count;
            results_and_gradients_agree_in_f16: F16,
            results_and_gradients_agree_in_bf16: BF16,
            results_and_gradients_agree_in_f32: F32,
            results_and_gradients_agree_in_f64: F64);
    };
    (@checks $device:expr; $($name:ident),*) => {$(
        #[test]
        fn $name() -> candle_core::Result<()> {
            $crate::cases::$name(&$device)
        }
    )*};
    (@types $device:expr, $count:literal; $($name:ident: $dtype:ident),*) => {$(
        #[test]
        fn $name() {
            let failures = $crate::cases::failures(&$device, candle_core::DType::$dtype, $count);
            assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
        }
    )*};
}
pub(crate) use tests_on;
