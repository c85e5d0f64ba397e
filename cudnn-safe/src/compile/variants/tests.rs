use super::{Launches, likely, resize::with_dims};
use crate::{
    Activation, AnyArray, Attention, Binary, CompileOptions, Conv, DataType, Layout, Linear, Net,
    Pool, Resize, Result, TensorDesc,
    compile::{executable::input_types, schedule::place},
    dims, f16,
    ir::{DeviceProperties, KernelCall, NetBuilder, Policy, Recipe, Value},
    net::{Concat, Permute},
};

const HOPPER: DeviceProperties = DeviceProperties { architecture: 90, multiprocessors: 132 };
const PASCAL: DeviceProperties = DeviceProperties { architecture: 61, multiprocessors: 10 };

fn weight(net: &mut Net, dims: &[usize]) -> Value {
    let values = Vec::from_iter((0..dims.iter().product()).map(|at: usize| f16::from(at as u8)));
    net.constant(AnyArray::new(dims, Layout::ChannelsFirst, &values).unwrap())
}

fn layer(net: &mut Net, conv: Conv, x: Value, filter: [usize; 4]) -> Result<Value> {
    let (w, bias) = (weight(net, &filter), weight(net, &filter[..1]));
    let y = net.apply(conv.padding(filter[2] / 2), [("x", x), ("w", w), ("bias", bias)])?;
    net.apply(Activation::Silu, [("x", y)])
}

/// A stem, a residual block with a depthwise layer, and a coarser branch that joins it again.
fn detector([batch, height, width]: [usize; 3]) -> Result<Net> {
    let net = &mut Net::new();
    let x = net.input("x", DataType::F16, dims![batch, 3, height, width], Layout::ChannelsLast)?;
    let x = layer(net, Conv::new().stride(2), x, [32, 3, 3, 3])?;
    let x = net.apply(Pool::max(3).stride(2).padding(1), [("x", x)])?;
    let y = layer(net, Conv::new(), x, [96, 32, 1, 1])?;
    let y = layer(net, Conv::new().groups(96), y, [96, 1, 3, 3])?;
    let y = layer(net, Conv::new(), y, [32, 96, 1, 1])?;
    let fine = net.apply(Binary::Add, [("a", x), ("b", y)])?;
    let coarse = layer(net, Conv::new().stride(2), fine, [128, 32, 3, 3])?;
    let means = net.apply(Pool::global_average(), [("x", coarse)])?;
    let size = [height, width].map(|side| side.div_ceil(4));
    let coarse = net.apply(Resize::linear().size(size), [("x", coarse)])?;
    let both = net.apply(Concat::new(1), [("parts", fine), ("parts", coarse)])?;
    let boxes = layer(net, Conv::new(), both, [64, 160, 3, 3])?;
    net.output("means", means)?;
    net.output("boxes", boxes)?;
    Ok(net.clone())
}

/// Attention over four heads, and a layer with GELU on each.
fn encoder([batch, length, _]: [usize; 3]) -> Result<Net> {
    let net = &mut Net::new();
    let x = net.input("x", DataType::F16, dims![batch, length, 4, 64], Layout::ChannelsFirst)?;
    let x = net.apply(Permute::new([0, 2, 1, 3]), [("x", x)])?;
    let x = net.apply(Attention::new(), [("q", x), ("k", x), ("v", x)])?;
    let (w, bias) = (weight(net, &[512, 64]), weight(net, &[512]));
    let layer = Linear::new().activation(Activation::Gelu);
    let y = net.apply(layer, [("x", x), ("w", w), ("bias", bias)])?;
    net.output("y", y)?;
    Ok(net.clone())
}

fn launches(net: &Net, device: DeviceProperties) -> Launches {
    let (options, policy) = (CompileOptions::new(), Policy::default());
    let outputs = net.named_outputs().iter();
    let outputs = outputs.map(|(name, y)| (name.clone(), net.tensor_type(*y).unwrap())).collect();
    let placement = place(&net.optimize(&options).unwrap(), &options, policy, device).unwrap();
    Launches::new(&placement, [&input_types(net).unwrap(), &outputs], policy)
}

/// The kernels that these launches take at their own sizes.
fn kernels(launches: &Launches, device: DeviceProperties) -> Vec<KernelCall> {
    let of_each = launches.0.iter().map(|launch| launch.problem.recipes(device).unwrap().0);
    let of_each = of_each.flat_map(|recipes| likely(&recipes).to_vec());
    Vec::from_iter(of_each).iter().flat_map(Recipe::kernels).cloned().collect()
}

fn missing(wanted: &[KernelCall], known: &[KernelCall]) -> Vec<String> {
    let is_new = |call: &&KernelCall| !known.iter().any(|other| other.is_same_kernel(call));
    wanted.iter().filter(is_new).map(ToString::to_string).collect()
}

#[track_caller]
fn assert_foresees(network: fn([usize; 3]) -> Result<Net>, device: DeviceProperties) {
    let at = |sizes| launches(&network(sizes).unwrap(), device);
    let others = (0..40).map(|at| [1 + at % 3 * at, 40 + at * 53 % 500, 48 + at * 71 % 400]);
    let wanted = Vec::from_iter(others.flat_map(|sizes| kernels(&at(sizes), device)));
    for first in [[1, 224, 224], [16, 97, 130]].map(at) {
        let (own, variants) = (kernels(&first, device), first.variants(device));
        assert_eq!(missing(&wanted, &variants), [""; 0]);
        assert!(variants.len() < 8 * own.len(), "{} for {}", variants.len(), own.len());
        assert_ne!(missing(&wanted, &own), [""; 0], "the other sizes need no variant");
    }
}

#[test]
fn the_first_sizes_of_a_detector_foresee_the_kernels_of_all_others() {
    assert_foresees(detector, HOPPER);
    assert_foresees(detector, PASCAL);
}

#[test]
fn the_first_sizes_of_an_encoder_foresee_the_kernels_of_all_others() {
    assert_foresees(encoder, HOPPER);
}

#[test]
fn a_resized_view_keeps_its_order_its_gaps_and_its_broadcasts() {
    let strides = |desc, dims: &[usize]| with_dims(desc, dims).unwrap().strides().to_vec();
    let image = TensorDesc::new([1, 24, 5, 7], Layout::ChannelsLast).unwrap();
    let (channels, _) = image.narrow(1, 8..16).unwrap();
    assert_eq!(strides(channels, &[2, 8, 3, 10]), [720, 1, 240, 24]);
    let tokens = TensorDesc::new([2, 9, 4, 16], Layout::ChannelsFirst).unwrap();
    assert_eq!(strides(tokens.transpose(1, 2).unwrap(), &[2, 4, 5, 16]), [320, 16, 64, 1]);
    let rows = TensorDesc::per_channel(6).unwrap().broadcast_to(&[3, 6]).unwrap();
    assert_eq!(strides(rows, &[5, 6]), [0, 1]);
}
