//! The forms that a convolution can be put in for cuDNN, each fused and unfused.

use super::{
    depthwise, explicit_gemm,
    im2col::{Patch, im2col},
    pass::{Pass, Tensors},
    rules, tensor_cores, thin,
};
use crate::{
    error::Result,
    ir::{
        Recipe, RecipeBuilder, Region, Step,
        cudnn::{ConvPass, Convolution, CudnnGraph, Node, limits},
        elementwise::{Expr, max_lanes},
    },
    ops::activation::Activation,
    shape::{Axis, DataType, Layout, TensorDesc},
};

/// Tensor cores work on 64 channels at a time, so a deeper im2col only adds copying.
const MAX_IM2COL_DEPTH: usize = 64;

/// How the tensors are presented to cuDNN.
#[derive(Clone, Copy)]
struct Form {
    layout: Layout,
    data_type: DataType,
    /// The channels of `x` and of `y` are padded to multiples of these.
    channel_multiples: [usize; 2],
    padding: Padding,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Padding {
    /// cuDNN pads.
    Implicit,
    /// A copy pads or crops, since few engines take asymmetric padding.
    Explicit,
    /// Neighbouring pixels become channels, which an input of few channels lacks to fill a tensor
    /// core. For each dimension: the whole window if `true`, else one stride of it.
    Im2col([bool; 2]),
}

pub(super) fn recipes(pass: &Pass) -> Result<Vec<Recipe>> {
    let (mut recipes, mut refusal) = (Vec::new(), None);
    for form in forms(pass) {
        for fused in fusions(pass, form) {
            match pass.context.recipe(|recipe| write(recipe, pass, form, fused)) {
                Ok(recipe) => recipes.push(recipe),
                Err(limit) => refusal = refusal.or(Some(limit)),
            }
        }
    }
    if !depthwise::add_recipes(pass, &mut recipes) {
        tensor_cores::add_recipes(pass, None, &mut recipes)?;
        explicit_gemm::add_recipe(pass, &mut recipes)?;
    }
    recipes.splice(..0, thin::recipe(pass, None)?);
    match refusal {
        Some(limit) if recipes.is_empty() && pass.context.policy.require_cudnn => Err(limit),
        _ => Ok(recipes),
    }
}

/// In the order to try.
fn forms(pass: &Pass) -> Vec<Form> {
    let (Tensors { x, y, .. }, policy, groups) =
        (pass.tensors, pass.context.policy, pass.conv.groups);
    let data_type = x.data_type;
    let mut paddings = Vec::new();
    if pass.axes.iter().all(|axis| axis.trailing_padding().is_some()) {
        paddings.push(Padding::Implicit);
    }
    if pass.axes.iter().any(|axis| axis.trailing_padding() != Some(axis.before)) {
        paddings.push(Padding::Explicit);
    }
    let plain = |layout, padding| Form { layout, data_type, channel_multiples: [1, 1], padding };
    let in_layout = |layout| paddings.iter().map(move |&padding| plain(layout, padding));
    let mut forms: Vec<_> = pass.layout.then_other().into_iter().flat_map(in_layout).collect();

    let base = plain(Layout::ChannelsLast, paddings[paddings.len() - 1]);
    let (channels, vector) = ([x, y].map(|side| side.desc.dims()[1]), max_lanes(data_type));
    if groups == 1 && (data_type != DataType::F32 || policy.tf32) {
        let mut multiples = Vec::new();
        if channels[0] < 4 && vector > 4 {
            multiples.push([4, vector]);
        }
        if channels.iter().any(|count| count % vector != 0) {
            multiples.push([vector, vector]);
        }
        let padded =
            multiples.into_iter().map(|channel_multiples| Form { channel_multiples, ..base });
        let at = if rules::prefers_padded_channels(pass) { 0 } else { forms.len() };
        forms.splice(at..at, padded);
    }
    let undilated = pass.axes.iter().all(|axis| axis.dilation == 1);
    let plain_2d =
        pass.kind == ConvPass::Forward && groups == 1 && pass.axes.len() == 2 && undilated;
    // Taps that are padded with zeros would spread an infinity or a NaN.
    if plain_2d && !policy.propagate_nan {
        let pays = |whole: &[bool; 2]| {
            let taps: usize = patches(pass, *whole).iter().map(|patch| patch.taps).product();
            taps > 1 && channels[0] < 16 && channels[0].saturating_mul(taps) <= MAX_IM2COL_DEPTH
        };
        let choices = [[false, false], [false, true], [true, true]].into_iter().filter(pays);
        forms.extend(choices.map(|whole| Form { padding: Padding::Im2col(whole), ..base }));
    }
    // GPUs before Ampere have no engine for `bf16`. The fast engine for a depthwise filter's
    // gradient is exact in `f32`, but not in `f16`.
    let grouped_filter = pass.kind == ConvPass::BackwardFilter && groups > 1;
    if data_type == DataType::Bf16 || (data_type == DataType::F16 && grouped_filter) {
        forms.push(Form { data_type: DataType::F32, ..base });
    }
    // Some releases of cuDNN can be asked about such a gradient only in `f64`.
    let is_data_gradient = pass.kind == ConvPass::BackwardData;
    if data_type != DataType::F64 && is_data_gradient && limits::hides_phases(&pass.axes) {
        forms.push(Form { data_type: DataType::F64, ..base });
    }
    forms.retain(|form| form.data_type != DataType::Bf16 || pass.context.device.architecture >= 80);
    forms
}

fn patches(pass: &Pass, whole: [bool; 2]) -> [Patch; 2] {
    [0, 1].map(|index| {
        let Axis { window, stride, before, .. } = pass.axes[index];
        Patch { taps: if whole[index] { window } else { stride }, step: stride, before }
    })
}

/// Whether to give cuDNN the epilogue, in the order to try.
fn fusions(pass: &Pass, form: Form) -> Vec<bool> {
    let drops_nan = pass.epilogue.activation != Activation::Identity;
    if pass.epilogue.is_empty()
        || pass.kind != ConvPass::Forward
        || (drops_nan && pass.context.policy.propagate_nan)
    {
        return vec![false];
    }
    // cuDNN's fused kernels for groups, and for NCHW in a half type, are its slow ones.
    let suits = form.layout == Layout::ChannelsLast || !form.data_type.is_half();
    let first = suits && pass.conv.groups == 1;
    vec![first, !first]
}

fn write(recipe: &mut RecipeBuilder, pass: &Pass, form: Form, fused: bool) -> Result<()> {
    let (axes, descs) = shapes(pass, form)?;
    // How far explicit padding moves `x` along each spatial dimension.
    let shift = pass.axes.iter().zip(&axes).map(|(old, new)| (old.before - new.before) as isize);
    let shift: Vec<_> = shift.collect();
    let staged = stage(recipe, pass, form, descs, &shift)?;
    limits::require_indexable(&axes, staged.x)?;

    let mut graph = CudnnGraph::new(form.data_type);
    let (x, w) = (graph.tensor(staged.x), graph.tensor(staged.w));
    let y = if fused { graph.virtual_tensor(staged.y.desc) } else { graph.tensor(staged.y) };
    graph.nodes.push(Node::Convolution(Convolution { pass: pass.kind, axes, x, w, y }));
    if fused {
        graph = graph.with_pointwise(
            &pass.epilogue.staged_expr(recipe, staged.y)?,
            Some(y),
            staged.y,
        )?;
    }
    recipe.step(Step::Cudnn(graph));

    let output = pass.tensors.written_by(pass.kind);
    let back = shift.iter().map(|shift| -shift).filter(|_| pass.kind == ConvPass::BackwardData);
    recipe.copy(staged.written_by(pass.kind), output, &back.collect::<Vec<_>>())?;
    if !fused && !pass.epilogue.is_empty() {
        let epilogue = pass.epilogue.coalesced(recipe, output.desc.layout())?;
        recipe.assign(output, &epilogue.expr(Expr::Tensor(output), output.desc)?)?;
    }
    Ok(())
}

/// Gives each tensor a place in its form, and copies the two that are read.
fn stage(
    recipe: &mut RecipeBuilder,
    pass: &Pass,
    form: Form,
    descs: Tensors<TensorDesc>,
    shift: &[isize],
) -> Result<Tensors<Region>> {
    let given = pass.tensors;
    if let Padding::Im2col(whole) = form.padding {
        let [x, w] = [descs.x, descs.w].map(|desc| recipe.scratch(desc, form.data_type));
        let of_filter = |patch: Patch| Patch { step: patch.taps, before: 0, ..patch };
        recipe.kernel(im2col(given.x, x, patches(pass, whole)));
        recipe.kernel(im2col(given.w, w, patches(pass, whole).map(of_filter)));
        return Ok(Tensors { x, w, y: recipe.staging(given.y, descs.y, form.data_type) });
    }
    let mut stage = |tensor, desc, shift: &[isize], written_by| {
        let staged = match shift.iter().any(|&shift| shift != 0) {
            true => recipe.scratch(desc, form.data_type),
            false => recipe.staging(tensor, desc, form.data_type),
        };
        if pass.kind != written_by {
            recipe.copy(tensor, staged, shift)?;
        }
        Result::<_>::Ok(staged)
    };
    Ok(Tensors {
        x: stage(given.x, descs.x, shift, ConvPass::BackwardData)?,
        w: stage(given.w, descs.w, &[], ConvPass::BackwardFilter)?,
        y: stage(given.y, descs.y, &[], ConvPass::Forward)?,
    })
}

/// The axes and the tensors that cuDNN sees.
fn shapes(pass: &Pass, form: Form) -> Result<(Vec<Axis>, Tensors<TensorDesc>)> {
    let Tensors { x, w, y } = pass.tensors;
    let mut inputs = x.desc.dims()[1].next_multiple_of(form.channel_multiples[0]);
    let outputs = y.desc.dims()[1].next_multiple_of(form.channel_multiples[1]);
    let mut axes = pass.axes.clone();
    for (index, axis) in axes.iter_mut().enumerate() {
        *axis = match form.padding {
            Padding::Implicit => Axis { after: axis.trailing_padding().unwrap_or(0), ..*axis },
            Padding::Explicit => Axis { input: axis.covered(), before: 0, after: 0, ..*axis },
            Padding::Im2col(whole) => {
                let taps = patches(pass, whole)[index].taps;
                let window = axis.window.div_ceil(taps);
                inputs *= taps;
                Axis { input: axis.output + window - 1, output: axis.output, window, ..Axis::UNIT }
            }
        };
    }
    if let Padding::Im2col(_) = form.padding {
        inputs = inputs.next_power_of_two().max(max_lanes(form.data_type));
    }
    let desc = |first, second, size: fn(&Axis) -> usize| {
        let dims: Vec<_> = [first, second].into_iter().chain(axes.iter().map(size)).collect();
        limits::packed(&dims, form.layout)
    };
    let (batch, groups) = (x.desc.dims()[0], pass.conv.groups);
    limits::require(groups <= limits::MAX_GROUPS, format_args!("there are {groups} groups"))?;
    let per_group = if groups == 1 { inputs } else { w.desc.dims()[1] };
    let descs = Tensors {
        x: desc(batch, inputs, |axis| axis.input)?,
        w: desc(outputs, per_group, |axis| axis.window)?,
        y: desc(batch, outputs, |axis| axis.output)?,
    };
    if !pass.context.policy.require_cudnn {
        limits::require_not_mostly_padding(
            (&pass.axes, [x.desc, y.desc]),
            (&axes, [descs.x, descs.w]),
        )?;
    }
    Ok((axes, descs))
}
