use super::{Survey, launches, likely, resize::with_dims, samples};
use crate::{
    Activation, AnyArray, Attention, Binary, CompileOptions, Conv, DataType, Layout, Linear, Net,
    Pool, Resize, Result, TensorDesc,
    compile::interface::{ShapeKey, shape_key},
    dims,
    error::ensure,
    f16,
    ir::{DeviceProperties, KernelCall, Policy, Recipe, Value},
    net::{Concat, Expand, Permute, Slice},
};

const HOPPER: DeviceProperties = DeviceProperties { architecture: 90, multiprocessors: 132 };
const PASCAL: DeviceProperties = DeviceProperties { architecture: 61, multiprocessors: 10 };

fn start(dims: &[usize], layout: Layout) -> Result<(Net, Value)> {
    let mut net = Net::new();
    let x = net.input("x", DataType::F16, dims![dims[0], dims[1], dims[2], dims[3]], layout)?;
    Ok((net, x))
}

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
fn detector(dims: &[usize]) -> Result<Net> {
    let (mut net, x) = start(dims, Layout::ChannelsLast)?;
    let net = &mut net;
    let x = layer(net, Conv::new().stride(2), x, [32, 3, 3, 3])?;
    let x = net.apply(Pool::max(3).stride(2).padding(1), [("x", x)])?;
    let y = layer(net, Conv::new(), x, [96, 32, 1, 1])?;
    let y = layer(net, Conv::new().groups(96), y, [96, 1, 3, 3])?;
    let y = layer(net, Conv::new(), y, [32, 96, 1, 1])?;
    let fine = net.apply(Binary::Add, [("a", x), ("b", y)])?;
    let coarse = layer(net, Conv::new().stride(2), fine, [128, 32, 3, 3])?;
    let means = net.apply(Pool::global_average(), [("x", coarse)])?;
    let size = [dims[2], dims[3]].map(|side| side.div_ceil(4));
    let coarse = net.apply(Resize::linear().size(size), [("x", coarse)])?;
    let both = net.apply(Concat::new(1), [("parts", fine), ("parts", coarse)])?;
    let boxes = layer(net, Conv::new(), both, [64, 160, 3, 3])?;
    net.output("means", means)?;
    net.output("boxes", boxes)?;
    Ok(net.clone())
}

/// A squeeze-and-excitation block, and a transition as in DenseNet. The passes treat both by size.
fn classifier(dims: &[usize]) -> Result<Net> {
    let (mut net, x) = start(dims, Layout::ChannelsFirst)?;
    let x = layer(&mut net, Conv::new().stride(4), x, [512, 3, 3, 3])?;
    let means = net.apply(Pool::global_average(), [("x", x)])?;
    let hidden = layer(&mut net, Conv::new(), means, [512, 512, 1, 1])?;
    let gate = layer(&mut net, Conv::new(), hidden, [512, 512, 1, 1])?;
    let x = net.apply(Binary::Mul, [("a", x), ("b", gate)])?;
    let w = weight(&mut net, &[64, 512, 1, 1]);
    let x = net.apply(Conv::new(), [("x", x), ("w", w)])?;
    let y = net.apply(Pool::average(2), [("x", x)])?;
    net.output("y", y)?;
    Ok(net)
}

/// A class token and a table of positions, attention over four heads, and a layer with GELU on each.
fn encoder(dims: &[usize]) -> Result<Net> {
    let (mut net, x) = start(dims, Layout::ChannelsFirst)?;
    let (token, table) = (weight(&mut net, &[1, 1, 4, 64]), weight(&mut net, &[1, 600, 4, 64]));
    let tokens = net.apply(Expand::new([dims[0], 1, 4, 64]), [("x", token)])?;
    let x = net.apply(Concat::new(1), [("parts", tokens), ("parts", x)])?;
    let positions = net.apply(Slice::range(1, 0..dims[1] + 1), [("x", table)])?;
    let x = net.apply(Binary::Add, [("a", x), ("b", positions)])?;
    let x = net.apply(Permute::new([0, 2, 1, 3]), [("x", x)])?;
    let x = net.apply(Attention::new(), [("q", x), ("k", x), ("v", x)])?;
    let (w, bias) = (weight(&mut net, &[512, 64]), weight(&mut net, &[512]));
    let layer = Linear::new().activation(Activation::Gelu);
    let y = net.apply(layer, [("x", x), ("w", w), ("bias", bias)])?;
    net.output("y", y)?;
    Ok(net)
}

type Network = fn(&[usize]) -> Result<Net>;

/// The kernels that a network takes at just these sizes.
fn kernels(network: Network, dims: &[usize], device: DeviceProperties) -> Vec<KernelCall> {
    let (net, options) = (network(dims).unwrap(), CompileOptions::new());
    let launches = launches::of_net(&net, &options, Policy::default(), device).unwrap();
    let of_runs = launches.iter().filter(|launch| launch.varies.contains(&true));
    let of_each = of_runs.map(|launch| launch.problem.recipes(device).unwrap().0);
    let of_each = of_each.flat_map(|recipes| likely(&recipes).to_vec());
    Vec::from_iter(of_each).iter().flat_map(Recipe::kernels).cloned().collect()
}

/// Those that it compiles ahead, if these are its first sizes.
fn variants(network: Network, first: &[usize], device: DeviceProperties) -> Vec<KernelCall> {
    let net_for = &|shapes: &ShapeKey| network(&shapes[0].1).ok();
    Survey { first: shape_key(&[("x", first)]), options: &CompileOptions::new(), net_for }
        .variants(Policy::default(), device)
}

fn missing(wanted: &[KernelCall], known: &[KernelCall]) -> Vec<String> {
    let is_new = |call: &&KernelCall| !known.iter().any(|other| other.is_same_kernel(call));
    wanted.iter().filter(is_new).map(ToString::to_string).collect()
}

/// `shape` makes an input's dimensions of a batch and two sizes.
#[track_caller]
fn assert_foresees(
    network: Network,
    shape: fn([usize; 3]) -> [usize; 4],
    device: DeviceProperties,
) {
    let others = (0..40).map(|at| [1 + at % 3 * at, 40 + at * 53 % 500, 48 + at * 71 % 400]);
    let wanted = Vec::from_iter(others.flat_map(|sizes| kernels(network, &shape(sizes), device)));
    for first in [[1, 224, 224], [48, 97, 130]].map(shape) {
        let (own, variants) = (kernels(network, &first, device), variants(network, &first, device));
        assert_eq!(missing(&wanted, &variants), [""; 0]);
        assert!(variants.len() < 8 * own.len(), "{} for {}", variants.len(), own.len());
        assert_ne!(missing(&wanted, &own), [""; 0], "the other sizes need no variant");
    }
}

fn image([batch, height, width]: [usize; 3]) -> [usize; 4] {
    [batch, 3, height, width]
}

#[test]
fn the_first_sizes_of_a_detector_foresee_the_kernels_of_all_others() {
    assert_foresees(detector, image, HOPPER);
    assert_foresees(detector, image, PASCAL);
}

#[test]
fn the_first_sizes_foresee_the_steps_that_the_passes_give_only_to_others() {
    assert_foresees(classifier, image, HOPPER);
}

#[test]
fn the_first_sizes_of_an_encoder_foresee_the_kernels_of_all_others() {
    assert_foresees(encoder, |[batch, length, _]| [batch, length, 4, 64], HOPPER);
}

#[test]
fn images_of_a_fixed_size_take_fewer_variants_and_still_any_batch() {
    let fixed: Network = |dims| {
        ensure!(dims[1..] == [3, 96, 96], "the images are 96×96");
        detector(dims)
    };
    let wanted =
        Vec::from_iter((1..60).flat_map(|batch| kernels(fixed, &[batch, 3, 96, 96], HOPPER)));
    let [few, all] = [fixed, detector].map(|network| variants(network, &[1, 3, 96, 96], HOPPER));
    assert_eq!(missing(&wanted, &few), [""; 0]);
    assert!(few.len() < all.len(), "{} and {}", few.len(), all.len());
}

#[test]
fn samples_keep_inputs_of_the_same_sizes_together_and_limit_a_large_batch() {
    let first = shape_key(&[("ids", &[1, 20]), ("mask", &[1, 20]), ("scale", &[1])]);
    let samples = samples::around(&first);
    let has = |ids: [usize; 2], scale| {
        samples.contains(&shape_key(&[("ids", &ids), ("mask", &ids), ("scale", &[scale])]))
    };
    assert!(has([1, 20], 1) && has([2, 1], 1) && has([256, 61], 256) && has([8, 2039], 1));
    assert!(!has([256, 2039], 1));
    assert_eq!(Vec::from_iter(samples::around(&shape_key(&[("x", &[])]))).len(), 1);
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
