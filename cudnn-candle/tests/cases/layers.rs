//! Draws each layer's settings.

use std::array;

use candle_core::{D, Module, ModuleT, Result, Tensor};
use cudnn_candle::{
    Activation::{self, *},
    Attention, BatchNorm, Conv1d, Conv1dConfig, Conv2d, Conv2dConfig, Conv3d, Conv3dConfig,
    ConvTranspose1d, ConvTranspose1dConfig, ConvTranspose2d, ConvTranspose2dConfig,
    ConvTranspose3d, GroupNorm, LayerNorm, Pool, RmsNorm,
    cudnn_safe::Spatial,
};
use fastrand::Rng;

use super::{
    Case, Family,
    primitives::{self, Axis, per_channel, standardise},
};

pub(crate) const FAMILIES: [Family; 13] = [
    |rng| conv(rng, 1, false),
    |rng| conv(rng, 2, false),
    |rng| conv(rng, 3, false),
    |rng| conv(rng, 1, true),
    |rng| conv(rng, 2, true),
    |rng| conv(rng, 3, true),
    pool::<1>,
    pool::<2>,
    pool::<3>,
    layer_norm,
    group_norm,
    batch_norm,
    attention,
];

/// An activation or none, and whether that is smooth.
fn activation(rng: &mut Rng) -> (Option<Activation>, bool) {
    let smooth = [Silu, Swish, Sigmoid, Mish, Elu(1.0), Relu2];
    let bent = [Relu, Relu6, LeakyRelu(0.1), HardSigmoid, HardSwish];
    match rng.u8(..3) {
        0 => (None, true),
        1 => (rng.choice(smooth), true),
        _ => (rng.choice(bent), false),
    }
}

fn conv(rng: &mut Rng, spatial_dims: usize, transposed: bool) -> Case {
    let groups = if (spatial_dims, transposed) == (2, true) { 1 } else { rng.usize(1..=3) };
    let (inputs, outputs) = (rng.usize(1..=2), rng.usize(1..=2));
    let (stride, dilation, padding) = (rng.usize(1..=3), rng.usize(1..=2), rng.usize(..=2));
    let output_padding = if transposed { rng.usize(..stride.max(dilation)) } else { 0 };
    let axis = |_| Axis {
        window: rng.usize(1..=5 - spatial_dims),
        stride,
        dilation,
        padding,
        output_padding,
    };
    let axes = Vec::from_iter((0..spatial_dims).map(axis));

    let mut x = vec![rng.usize(1..=2), groups * inputs];
    let mut w =
        if transposed { vec![groups * inputs, outputs] } else { vec![groups * outputs, inputs] };
    for axis in &axes {
        let least = match transposed {
            true => (2 * padding + 1).saturating_sub(axis.reach()).div_ceil(stride) + 1,
            false => axis.reach().saturating_sub(2 * padding).max(1),
        };
        x.push(least + rng.usize(..=6 / spatial_dims));
        w.push(axis.window);
    }
    let operands = [x, w].into_iter().chain(rng.bool().then(|| vec![groups * outputs])).collect();
    let (activation, is_smooth) = activation(rng);

    let ours = move |t: &[Tensor]| {
        macro_rules! run {
            ($layer:ident, $config:expr) => {{
                let layer = $layer::new(t[1].clone(), t.get(2).cloned(), $config);
                activation.into_iter().fold(layer, $layer::with_activation).forward(&t[0])
            }};
        }
        let volume = Conv3dConfig::default()
            .padding(padding)
            .stride(stride)
            .dilation(dilation)
            .groups(groups);
        let cudnn_fwd_algo = None;
        match (spatial_dims, transposed) {
            (1, false) => {
                run!(Conv1d, Conv1dConfig { padding, stride, dilation, groups, cudnn_fwd_algo })
            }
            (2, false) => {
                run!(Conv2d, Conv2dConfig { padding, stride, dilation, groups, cudnn_fwd_algo })
            }
            (_, false) => run!(Conv3d, volume),
            (1, true) => run!(
                ConvTranspose1d,
                ConvTranspose1dConfig { padding, output_padding, stride, dilation, groups }
            ),
            (2, true) => run!(
                ConvTranspose2d,
                ConvTranspose2dConfig { padding, output_padding, stride, dilation }
            ),
            (_, true) => run!(ConvTranspose3d, volume.output_padding(output_padding)),
        }
    };
    let name =
        format!("conv, transposed {transposed}, {groups} groups, {:?}, {activation:?}", axes[0]);
    let expected = move |t: &[Tensor]| {
        let conv = if transposed { primitives::conv_transposed } else { primitives::conv };
        let y = conv(&t[0], &t[1], &axes, groups)?;
        let y = t.get(2).map_or(Ok(y.clone()), |bias| y.broadcast_add(&per_channel(bias, &y)?))?;
        activation.as_ref().forward(&y)
    };
    Case { name, operands, ours: Box::new(ours), expected: Box::new(expected), is_smooth }
}

fn pool<const N: usize>(rng: &mut Rng) -> Case
where
    [usize; N]: Into<Spatial>,
{
    let (is_max, is_padded, count_padding) = (rng.bool(), rng.bool(), rng.bool());
    let axes: [Axis; N] = array::from_fn(|_| {
        let (window, stride) = (rng.usize(1..=3), rng.usize(1..=3));
        let padding = if is_padded { window / 2 } else { 0 };
        Axis { window, stride, dilation: 1, padding, output_padding: 0 }
    });
    let sizes = axes.map(|axis| axis.window + rng.usize(..=3));
    let pool = if is_max { Pool::max } else { Pool::average };
    let pool = pool(axes.map(|axis| axis.window)).stride(axes.map(|axis| axis.stride));
    let pool = pool.padding(axes.map(|axis| axis.padding)).count_padding(count_padding);
    let expected = move |t: &[Tensor]| {
        let sum = |x: &Tensor| primitives::windows(x, &axes)?.sum(D::Minus1);
        match (is_max, count_padding) {
            // Lifted above the zeros of the padding.
            (true, _) => primitives::windows(&(&t[0] + 2.0)?, &axes)?.max(D::Minus1)? - 2.0,
            (false, true) => primitives::windows(&t[0], &axes)?.mean(D::Minus1),
            (false, false) => sum(&t[0])? / sum(&t[0].ones_like()?)?,
        }
    };
    Case {
        name: format!("{pool:?}"),
        operands: vec![[&[2, rng.usize(1..=3)], &sizes[..]].concat()],
        ours: Box::new(move |t| pool.forward(&t[0])),
        expected: Box::new(expected),
        is_smooth: !is_max,
    }
}

const EPS: f64 = 0.05;

fn layer_norm(rng: &mut Rng) -> Case {
    let (size, kind) = (rng.usize(4..=12), rng.u8(..3));
    let x = Vec::from_iter((0..rng.usize(..=2)).map(|_| rng.usize(1..=3)).chain([size]));
    let ours = move |t: &[Tensor]| match kind {
        0 => LayerNorm::new(t[1].clone(), t[2].clone(), EPS).forward(&t[0]),
        1 => LayerNorm::new_no_bias(t[1].clone(), EPS).forward(&t[0]),
        _ => RmsNorm::new(t[1].clone(), EPS).forward(&t[0]),
    };
    let expected = move |t: &[Tensor]| {
        let y = standardise(&t[0], &[t[0].rank() - 1], kind < 2, EPS)?.broadcast_mul(&t[1])?;
        t.get(2).map_or(Ok(y.clone()), |bias| y.broadcast_add(bias))
    };
    Case {
        name: ["layer norm", "layer norm with no bias", "RMS norm"][kind as usize].into(),
        operands: [x, vec![size]].into_iter().chain((kind == 0).then(|| vec![size])).collect(),
        ours: Box::new(ours),
        expected: Box::new(expected),
        is_smooth: true,
    }
}

/// An image, and a weight and a bias for each of its channels.
fn normed_operands(rng: &mut Rng, channels: usize) -> Vec<Vec<usize>> {
    let sizes = (0..rng.usize(1..=2)).map(|_| rng.usize(3..=5));
    vec![[2, channels].into_iter().chain(sizes).collect(), vec![channels], vec![channels]]
}

fn scale_and_shift(x: &Tensor, t: &[Tensor]) -> Result<Tensor> {
    x.broadcast_mul(&per_channel(&t[1], x)?)?.broadcast_add(&per_channel(&t[2], x)?)
}

fn group_norm(rng: &mut Rng) -> Case {
    let groups = rng.usize(1..=3);
    let (channels, (activation, is_smooth)) = (groups * rng.usize(1..=3), activation(rng));
    let ours = move |t: &[Tensor]| {
        let norm = GroupNorm::new(t[1].clone(), t[2].clone(), channels, groups, EPS)?;
        activation.into_iter().fold(norm, GroupNorm::with_activation).forward(&t[0])
    };
    let expected = move |t: &[Tensor]| {
        let y = standardise(&t[0].reshape((2, groups, ()))?, &[2], true, EPS)?;
        activation.as_ref().forward(&scale_and_shift(&y.reshape(t[0].shape())?, t)?)
    };
    Case {
        name: format!("group norm, {groups} groups, {activation:?}"),
        operands: normed_operands(rng, channels),
        ours: Box::new(ours),
        expected: Box::new(expected),
        is_smooth,
    }
}

fn batch_norm(rng: &mut Rng) -> Case {
    let (channels, train) = (rng.usize(1..=4), rng.bool());
    // The running mean is the bias, and the variance the square of the weight.
    let statistics =
        |t: &[Tensor]| -> Result<_> { Ok([t[2].detach(), (t[1].detach().sqr()? + 1.0)?]) };
    let ours = move |t: &[Tensor]| {
        let [mean, variance] = statistics(t)?;
        BatchNorm::new(channels, mean, variance, t[1].clone(), t[2].clone(), EPS)?
            .forward_t(&t[0], train)
    };
    let expected = move |t: &[Tensor]| {
        let (x, [mean, variance]) = (&t[0], statistics(t)?);
        let y = match train {
            true => {
                standardise(x, &Vec::from_iter((0..x.rank()).filter(|&dim| dim != 1)), true, EPS)?
            }
            false => x
                .broadcast_sub(&per_channel(&mean, x)?)?
                .broadcast_div(&per_channel(&(variance + EPS)?.sqrt()?, x)?)?,
        };
        scale_and_shift(&y, t)
    };
    Case {
        name: format!("batch norm, train {train}"),
        operands: normed_operands(rng, channels),
        ours: Box::new(ours),
        expected: Box::new(expected),
        is_smooth: true,
    }
}

fn attention(rng: &mut Rng) -> Case {
    let [batch, key_heads, group] = [(); 3].map(|()| rng.usize(1..=2));
    let ([queries, keys], depth) =
        ([(); 2].map(|()| rng.usize(1..=6)), rng.choice([3, 8]).unwrap());
    let (causal, scale) = (rng.usize(..3), rng.bool().then_some(0.7));
    let attention = scale.into_iter().fold(Attention::new(), Attention::scale);
    let attention = [attention, attention.causal(), attention.causal_bottom_right()][causal];
    let (q, k) =
        (vec![batch, key_heads * group, queries, depth], vec![batch, key_heads, keys, depth]);
    let expected = move |t: &[Tensor]| {
        let sees = |query, key| [true, key <= query, key + queries <= query + keys][causal];
        let scale = scale.unwrap_or((depth as f64).powf(-0.5));
        primitives::attention([&t[0], &t[1], &t[2]], t.get(3), scale, sees)
    };
    Case {
        name: format!("{attention:?}"),
        operands: [q, k.clone(), k]
            .into_iter()
            .chain(rng.bool().then(|| vec![queries, keys]))
            .collect(),
        ours: Box::new(move |t| attention.forward(&t[0], &t[1], &t[2], t.get(3))),
        expected: Box::new(expected),
        is_smooth: true,
    }
}
