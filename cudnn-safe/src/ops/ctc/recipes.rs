//! The CTC loss: cuDNN takes the sequences that it gets right, and our kernel takes the rest.

use super::description::{CtcLoss, CtcShape, INPUT_LENGTHS, LOG_PROBS, TARGET_LENGTHS, TARGETS};
use crate::{
    error::Result,
    ir::{
        Arguments, BLOCK, Code, KernelCall, LaunchShape, Port, Recipe, RecipeBuilder,
        RecipeContext, Region, Source, Step, cuda_type,
        cudnn::{LegacyCall, legacy::CtcCall, limits},
        elementwise::{MAP, map},
        index_type,
        kernels::{
            EXPONENTIALS,
            reduce::{Lines, REDUCE, Reduction, reduce},
        },
        port::{DX, DY, Y},
    },
    ops::loss::LossReduction,
    shape::{DataType, Layout, TensorDesc},
};

static CTC: Source =
    Source { text: include_str!("ctc.cu"), includes: &[&REDUCE, &EXPONENTIALS, &MAP] };
static SELECT: Source = Source { text: include_str!("select.cu"), includes: &[&CTC] };

/// cuDNN's deterministic algorithm refuses more labels, and more frames.
const MAX_LABELS: usize = 255;
const MAX_STEPS_OR_BATCH: usize = 65_535;

/// cuDNN's kernel has three words of shared memory for each of the `2 · labels + 1` states, and
/// writes one for each thread of its whole warps. So it is told to expect at least this many labels.
const LEAST_ROOM: usize = 15;

const _: () = assert!(MAX_LABELS < BLOCK, "`CtcSelect` has a thread for each label");

/// Those of the gradient if there is a `dy` among the operands, and else of the loss.
pub(super) fn recipes(context: RecipeContext, loss: CtcLoss) -> Result<Vec<Recipe>> {
    let shape = loss.shape(&context.operands().map(|(port, x)| (port, x.desc)).collect())?;
    let recipe = |cudnn| {
        context.recipe(|recipe| Ctc::new(recipe, context, loss, shape)?.write(recipe, cudnn))
    };
    let on_cudnn = require_within_limits(context, loss, shape).and_then(|()| recipe(true));
    if context.policy.require_cudnn {
        return Ok(vec![on_cudnn?]);
    }
    Ok(on_cudnn.into_iter().chain([recipe(false)?]).collect())
}

fn require_within_limits(context: RecipeContext, loss: CtcLoss, shape: CtcShape) -> Result<()> {
    let CtcShape { steps, batch, classes, width } = shape;
    for (holds, otherwise) in [
        (loss.blank == 0, "the blank is not class 0"),
        (context.operand(LOG_PROBS).data_type != DataType::F64, "the type is f64"),
        (![steps, batch, classes - 1, width].contains(&0), "there is nothing to align"),
        (steps.max(batch) <= MAX_STEPS_OR_BATCH, "there are over 65,535 frames or sequences"),
    ] {
        limits::require(holds, format_args!("{otherwise}"))?;
    }
    // Its workspace has the probabilities, and two values for each state.
    let kept = classes + 2 * (2 * max_labels(width) + 1);
    limits::packed(&[steps, batch, kept], Layout::ChannelsFirst).map(drop)
}

/// The most labels that cuDNN is told a sequence has, if the targets are `width` wide.
fn max_labels(width: usize) -> usize {
    width.clamp(LEAST_ROOM, MAX_LABELS)
}

/// The tensors that every step shares, packed and in the wide type.
struct Ctc<'a> {
    context: RecipeContext<'a>,
    loss: CtcLoss,
    shape: CtcShape,
    logits: Region,
    normalisers: Region,
    targets: Region,
    input_lengths: Region,
    target_lengths: Region,
    costs: Region,
}

impl<'a> Ctc<'a> {
    fn new(
        recipe: &mut RecipeBuilder,
        context: RecipeContext<'a>,
        loss: CtcLoss,
        shape: CtcShape,
    ) -> Result<Self> {
        let wide = context.operand(LOG_PROBS).data_type.wide();
        let frames = TensorDesc::new([shape.steps, shape.batch], Layout::ChannelsFirst)?;
        let normalisers = recipe.scratch(frames, wide);
        let costs = recipe.scratch(TensorDesc::per_channel(shape.batch)?, wide);
        let mut stage = |port: Port, data_type| {
            let input = context.operand(port);
            recipe.stage_input(input, input.desc.packed(Layout::ChannelsFirst), data_type)
        };
        Ok(Self {
            context,
            loss,
            shape,
            logits: stage(LOG_PROBS, wide)?,
            normalisers,
            targets: stage(TARGETS, DataType::I64)?,
            input_lengths: stage(INPUT_LENGTHS, DataType::I64)?,
            target_lengths: stage(TARGET_LENGTHS, DataType::I64)?,
            costs,
        })
    }

    fn write(&self, recipe: &mut RecipeBuilder, cudnn: bool) -> Result<()> {
        let Region { desc, data_type: wide, .. } = self.logits;
        let dx = self.context.optional(DX).map(|dx| recipe.stage_output(dx, desc, wide));
        self.normalise(recipe);
        let taken = if cudnn {
            let gradients = dx.unwrap_or_else(|| recipe.scratch(desc, wide));
            self.on_cudnn(recipe, gradients)?
        } else {
            Region::null(self.costs.desc, DataType::I32)
        };
        let Some(dx) = dx else {
            self.align(recipe, taken, None)?;
            return self.reduce_costs(recipe);
        };
        let probabilities = Arguments::new()
            .input("logits", self.logits)
            .input("normalisers", self.normalisers)
            .input("taken", taken);
        self.update(recipe, "CtcProbabilities", probabilities, dx);
        self.align(recipe, taken, Some(dx))?;
        let (dy, each) = (self.context.operand(DY), self.costs.desc);
        let dy = recipe.stage_input(dy.view(dy.desc.broadcast_to(each.dims())?), each, wide)?;
        self.update(recipe, "CtcScale", self.cost_arguments().input("dy", dy), dx);
        Ok(())
    }

    fn normalise(&self, recipe: &mut RecipeBuilder) {
        let (index, terms) = (index_type([self.logits]), self.shape.classes);
        let code = Code::new(&CTC, format!("CtcNormalisers<{index}, {}>", self.wide()));
        let arguments = Arguments::new()
            .input("logits", self.logits)
            .size("classes", terms)
            .output("normalisers", self.normalisers);
        let lines = Lines { count: self.normalisers.desc.len(), terms, across: false };
        reduce(recipe, lines, &Reduction { code, arguments, index, spreads: false });
    }

    /// Returns a flag for each sequence, which says whether cuDNN has taken it.
    fn on_cudnn(&self, recipe: &mut RecipeBuilder, gradients: Region) -> Result<Region> {
        let CtcShape { batch, width, .. } = self.shape;
        let max_labels = max_labels(width);
        let labels = recipe.scratch(TensorDesc::per_channel(batch * max_labels)?, DataType::I32);
        let [taken, input_lengths, label_lengths] =
            [(); 3].map(|()| recipe.scratch(self.costs.desc, DataType::I32));
        recipe.kernel(KernelCall {
            code: Code::new(&SELECT, format!("CtcSelect<{}>", self.wide())),
            shape: LaunchShape::blocks(batch),
            arguments: self
                .input_arguments()
                .size("max_labels", max_labels)
                .output("taken", taken)
                .output("input_lengths", input_lengths)
                .output("label_lengths", label_lengths),
        });
        let pack = Arguments::new()
            .input("targets", self.targets)
            .size("width", width)
            .input("taken", taken)
            .input("label_lengths", label_lengths)
            .output("labels", labels);
        recipe.kernel(map(("i32", batch), 1, &Code::new(&SELECT, "CtcPack".into()), pack));
        let Self { logits, costs, .. } = *self;
        let call =
            CtcCall { max_labels, logits, labels, label_lengths, input_lengths, costs, gradients };
        recipe.step(Step::Legacy(Box::new(LegacyCall::CtcLoss(call))));
        Ok(taken)
    }

    fn align(&self, recipe: &mut RecipeBuilder, taken: Region, dx: Option<Region>) -> Result<()> {
        let lattice = recipe.scratch(self.shape.lattice(dx.is_some())?, DataType::F64);
        let unused = Region::null(self.logits.desc, self.logits.data_type);
        recipe.kernel(KernelCall {
            code: Code::new(&CTC, format!("CtcAlign<{}, {}>", self.wide(), dx.is_some())),
            shape: LaunchShape::blocks(self.shape.batch),
            arguments: self
                .input_arguments()
                .input("taken", taken)
                .output("lattice", lattice)
                .size("rows", lattice.desc.dims()[1])
                .output("costs", self.costs)
                .output("gradients", dx.unwrap_or(unused)),
        });
        Ok(())
    }

    fn reduce_costs(&self, recipe: &mut RecipeBuilder) -> Result<()> {
        let desc = self.loss.output(self.shape)?;
        let losses = recipe.stage_output(self.context.operand(Y), desc, self.costs.data_type);
        let terms = if self.loss.reduction == LossReduction::None { 1 } else { self.shape.batch };
        let code = Code::new(&CTC, format!("CtcLosses<{}>", self.wide()));
        let arguments = self.cost_arguments().size("terms", terms).output("losses", losses);
        let lines = Lines { count: desc.len(), terms, across: false };
        reduce(recipe, lines, &Reduction { code, arguments, index: "i64", spreads: false });
        Ok(())
    }

    /// Applies `function` to each element of the gradients.
    fn update(&self, recipe: &mut RecipeBuilder, function: &str, arguments: Arguments, dx: Region) {
        let code = Code::new(&CTC, format!("{function}<{}>", self.wide()));
        let arguments = arguments
            .divisor("classes", self.shape.classes)
            .divisor("batch", self.shape.batch)
            .output("gradients", dx);
        recipe.kernel(map((index_type([dx]), dx.desc.len()), 1, &code, arguments));
    }

    fn input_arguments(&self) -> Arguments {
        let inputs = Arguments::new()
            .input("logits", self.logits)
            .input("normalisers", self.normalisers)
            .input("targets", self.targets)
            .input("input_lengths", self.input_lengths)
            .input("target_lengths", self.target_lengths)
            .size("steps", self.shape.steps)
            .size("batch", self.shape.batch)
            .size("classes", self.shape.classes)
            .size("width", self.shape.width)
            .size("blank", self.loss.blank);
        Arguments::new().nested("inputs", inputs)
    }

    fn cost_arguments(&self) -> Arguments {
        self.input_arguments()
            .input("costs", self.costs)
            .size("mean", (self.loss.reduction == LossReduction::Mean).into())
            .size("zero_infinity", self.loss.zero_infinity.into())
    }

    fn wide(&self) -> &'static str {
        cuda_type(self.logits.data_type)
    }
}
