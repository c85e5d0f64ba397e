//! An optimiser's step as a net, which the CPU can check and a trace can call.
//!
//! Its inputs are the gradients, under the parameters' names, and its state is
//! [the optimiser's](Setup::optimizer_state).

mod graph;
mod ranks;
#[cfg(test)]
mod tests;

use cudnn_safe::{
    Binary::{Add, Div, Min, Mul, Sub},
    Clamp, Compare, DataType, Dim, Layout, Net, Reduce, Result, Unary,
    net::{Concat, Permute, Reshape, Value},
};

use self::graph::Graph;
pub(crate) use self::ranks::{Gradient, share_statistics};
use crate::{
    flat::Flat,
    optimizer::{Optimizer, Rule},
    parameters::Factors,
    state::{
        ACCUMULATED, EXP_AVG, EXP_AVG_SQ, GROWTH_TRACKER, LEARNING_RATE, LOSS_SCALE, MOMENTUM,
        STEP, Setup, WEIGHTS,
    },
};

/// The loss scale doubles after so many updates with no overflow, as in PyTorch's `GradScaler`.
const GROWTH_INTERVAL: i64 = 2000;

/// What `clip_grad_norm_` adds to the norm.
const CLIP_EPSILON: f64 = 1e-6;

/// Adds gradients, which are in the order of the slots, to those so far.
pub(crate) fn accumulation(setup: &Setup, gradients: &[Gradient]) -> Result<Net> {
    let (graph, _) = gather(setup, gradients)?;
    Ok(graph.net.into_inner())
}

/// Updates the weights. If the gradients are `scaled` by the loss scale, an overflow changes only
/// that scale.
pub(crate) fn update(setup: &Setup, gradients: &[Gradient], scaled: bool) -> Result<Net> {
    let (g, sum) = gather(setup, gradients)?;
    let optimizer = setup.optimizer;
    let mut update =
        Update { g: &g, flat: &setup.flat, optimizer, sum, factor: None, is_finite: None };
    let terms = f64::from(optimizer.batches) * setup.world_size as f64;
    if scaled || optimizer.max_norm.is_some() || terms > 1.0 {
        update.measure(scaled, terms)?;
    }
    let step = g.set(STEP, g.binary(Add, g.state(STEP), g.integer(1)?)?, update.is_finite)?;
    let weights = match optimizer.rule {
        Rule::Sgd | Rule::Nesterov => update.sgd()?,
        Rule::Adam | Rule::AdamW => update.adam(step)?,
    };
    g.set(WEIGHTS, weights, update.is_finite)?;
    if optimizer.batches > 1 {
        g.set(ACCUMULATED, g.fill(setup.flat.len, 0.0)?, None)?;
    }
    if let Some(is_finite) = update.is_finite {
        adapt_loss_scale(&g, is_finite)?;
    }
    Ok(g.net.into_inner())
}

/// A graph with the state, and the sum of the gradients so far as one vector of `f32`.
fn gather(setup: &Setup, gradients: &[Gradient]) -> Result<(Graph, Value)> {
    let g = Graph::default();
    for (name, data_type, dims) in setup.optimizer_state() {
        g.declare(name, data_type, &dims)?;
    }
    let mut parts = Vec::new();
    for (slot, &Gradient { data_type, .. }) in setup.flat.slots.iter().zip(gradients) {
        let (dims, layout) = (slot.desc.dims(), slot.desc.layout());
        let fixed = Vec::from_iter(dims.iter().copied().map(Dim::Fixed));
        let mut part = g.net.borrow_mut().input(&slot.name, data_type, fixed, layout)?;
        if dims.len() > 2 && layout == Layout::ChannelsLast {
            let order = Vec::from_iter([0].into_iter().chain(2..dims.len()).chain([1]));
            part = g.unary(Permute::new(order), part)?;
        }
        parts.push(g.unary(Reshape::new([slot.range.len()]), part)?);
    }
    let runs = match setup.world_size {
        1 => widen(&g, gradients, &parts)?,
        _ => ranks::all_reduce(&g, &setup.flat, gradients, &parts)?,
    };
    let mut sum = g.join(Concat::new(0), runs)?;
    if setup.optimizer.batches > 1 {
        sum = g.set(ACCUMULATED, g.binary(Add, g.state(ACCUMULATED), sum)?, None)?;
    }
    Ok((g, sum))
}

/// The backward pass writes straight into a run of one type, which one launch then widens.
fn widen(g: &Graph, gradients: &[Gradient], parts: &[Value]) -> Result<Vec<Value>> {
    let mut parts = parts.iter().copied();
    let widen = |run: &[Gradient]| {
        let joined = g.join(Concat::new(0), parts.by_ref().take(run.len()))?;
        if run[0].data_type == DataType::F32 { Ok(joined) } else { g.widen(joined) }
    };
    gradients.chunk_by(|a, b| a.data_type == b.data_type).map(widen).collect()
}

struct Update<'a> {
    g: &'a Graph,
    flat: &'a Flat,
    optimizer: Optimizer,
    sum: Value,
    /// What makes the gradient of `sum`: it averages, unscales and clips.
    factor: Option<Value>,
    /// With loss scaling, whether nothing overflowed.
    is_finite: Option<Value>,
}

impl Update<'_> {
    /// `terms` is how many batches the sum is of, over all ranks.
    fn measure(&mut self, scaled: bool, terms: f64) -> Result<()> {
        let Self { g, optimizer: Optimizer { max_norm, .. }, sum, .. } = *self;
        let mut factor = g.float(terms.recip())?;
        if scaled {
            factor = g.binary(Div, factor, g.state(LOSS_SCALE))?;
        }
        // The compiler drops the norm if nothing uses it.
        let squares = g.unary(Reduce::sum(), g.binary(Mul, sum, sum)?)?;
        let norm = g.binary(Mul, g.unary(Unary::Sqrt, squares)?, factor)?;
        if scaled {
            self.is_finite = Some(g.binary(Compare::Less, norm, g.float(f64::INFINITY)?)?);
        }
        if let Some(max_norm) = max_norm {
            let ratio =
                g.binary(Div, g.float(max_norm)?, g.binary(Add, norm, g.float(CLIP_EPSILON)?)?)?;
            factor = g.binary(Mul, factor, g.binary(Min, ratio, g.float(1.0)?)?)?;
        }
        self.factor = Some(factor);
        Ok(())
    }

    /// The gradient `times` a number. With that folded in, no two uses share a vector to store.
    fn gradient(&self, times: f64) -> Result<Value> {
        let Self { g, optimizer: Optimizer { rule, weight_decay, .. }, sum, factor, .. } = *self;
        let gradient = match factor {
            Some(factor) => g.binary(Mul, sum, g.scale(factor, times)?)?,
            None => g.scale(sum, times)?,
        };
        match rule == Rule::AdamW || weight_decay == 0.0 {
            true => Ok(gradient),
            false => g.blend((1.0, gradient), (weight_decay * times, self.decaying()?)),
        }
    }

    /// The weights, each times its factor for the decay.
    fn decaying(&self) -> Result<Value> {
        self.times(self.g.state(WEIGHTS), |factors| factors.weight_decay)
    }

    /// The weights less `change`, which is for the learning rate with no factors.
    fn descend(&self, change: Value) -> Result<Value> {
        let change = self.times(change, |factors| factors.learning_rate)?;
        self.g.binary(Sub, self.g.state(WEIGHTS), change)
    }

    /// Factors that differ become a constant vector, so that all still update in one launch.
    fn times(&self, x: Value, factor: fn(Factors) -> f64) -> Result<Value> {
        let (g, mut parts) = (self.g, Vec::new());
        for run in self.flat.slots.chunk_by(|a, b| factor(a.factors) == factor(b.factors)) {
            let len = run.iter().map(|slot| slot.range.len()).sum();
            if len == self.flat.len {
                return g.scale(x, factor(run[0].factors));
            }
            parts.push(g.fill(len, factor(run[0].factors))?);
        }
        g.binary(Mul, x, g.join(Concat::new(0), parts)?)
    }

    /// Updates the momentum, and gives the new weights.
    fn sgd(&self) -> Result<Value> {
        let Self { g, optimizer: Optimizer { rule, betas: [momentum, _], .. }, .. } = *self;
        let mut direction = self.gradient(1.0)?;
        if momentum > 0.0 {
            let velocity = g.blend((momentum, g.state(MOMENTUM)), (1.0, direction))?;
            direction = g.set(MOMENTUM, velocity, self.is_finite)?;
            if rule == Rule::Nesterov {
                direction = g.blend((1.0, self.gradient(1.0)?), (momentum, direction))?;
            }
        }
        self.descend(g.binary(Mul, direction, g.state(LEARNING_RATE))?)
    }

    /// Updates the averages, and gives the new weights.
    fn adam(&self, step: Value) -> Result<Value> {
        let Self { g, optimizer, is_finite, .. } = *self;
        let Optimizer { rule, betas: [first, second], epsilon, weight_decay, .. } = optimizer;
        let mean = g.blend((first, g.state(EXP_AVG)), (1.0, self.gradient(1.0 - first)?))?;
        let mean = g.set(EXP_AVG, mean, is_finite)?;
        let gradient = self.gradient((1.0 - second).sqrt())?;
        let square = g.binary(Mul, gradient, gradient)?;
        let square = g.blend((second, g.state(EXP_AVG_SQ)), (1.0, square))?;
        let square = g.set(EXP_AVG_SQ, square, is_finite)?;

        // As `1 - pow(beta, step)`, this would lose four digits in `f32`.
        let correction = |beta: f64| {
            let exponent = g.binary(Mul, g.widen(step)?, g.float(beta.ln())?)?;
            g.unary(Unary::Neg, g.unary(Unary::Expm1, exponent)?)
        };
        let rate = g.state(LEARNING_RATE);
        let step_size = g.binary(Div, rate, correction(first)?)?;
        let root = g.unary(Unary::Sqrt, g.binary(Div, square, correction(second)?)?)?;
        let direction = g.binary(Div, mean, g.binary(Add, root, g.float(epsilon)?)?)?;
        let mut change = g.binary(Mul, direction, step_size)?;
        if rule == Rule::AdamW && weight_decay > 0.0 {
            let decay = g.binary(Mul, self.decaying()?, rate)?;
            change = g.blend((1.0, change), (weight_decay, decay))?;
        }
        self.descend(change)
    }
}

/// Halves the scale at an overflow, and doubles it after enough updates with none.
fn adapt_loss_scale(g: &Graph, is_finite: Value) -> Result<()> {
    let (zero, count) = (g.integer(0)?, g.binary(Add, g.state(GROWTH_TRACKER), g.integer(1)?)?);
    let grows = g.binary(Compare::GreaterEqual, count, g.integer(GROWTH_INTERVAL)?)?;
    let growth = g.choose(grows, g.float(2.0)?, g.float(1.0)?)?;
    let scale = g.binary(Mul, g.state(LOSS_SCALE), g.choose(is_finite, growth, g.float(0.5)?)?)?;
    // Neither zero nor infinity would ever change again.
    let bounds = Clamp::new(2_f64.powi(-64), 2_f64.powi(64));
    g.set(LOSS_SCALE, g.unary(bounds, scale)?, None)?;
    g.set(GROWTH_TRACKER, g.choose(is_finite, g.choose(grows, zero, count)?, zero)?, None).map(drop)
}
