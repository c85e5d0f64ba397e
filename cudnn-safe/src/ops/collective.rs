//! Sums and broadcasts among the processes of a job, on NCCL.

use std::time::Duration;

use crate::{
    backend::CommunicatorId,
    error::Result,
    handle::Cudnn,
    ir::{
        AnyArray, CollectiveCall, CollectiveKind, Operation, Port, PortRule, Ports, Recipe,
        RecipeContext, Signature, Step, port::Y, public_operation,
    },
    shape::{Element, Layout, TensorDesc},
    tensor::{Tensor, TensorRef},
};

const PARTS: Port = Port("parts");

impl Cudnn {
    /// Makes this handle `rank` among `world_size` handles, each with a GPU and a process of its own,
    /// which then take part in each [`Collective`] together. It waits for them all.
    ///
    /// If a rank ends, or keeps this one waiting for longer than `limit`, whatever waits for this
    /// handle is released, and its calls fail from then on. A [`Transfer`](crate::Transfer) that was
    /// under way then has wrong values.
    ///
    /// # Errors
    /// If NCCL is not found or fails, if the others do not join within `limit`, or if the handle has
    /// joined before.
    #[doc(hidden)]
    pub fn join(
        &self,
        id: &CommunicatorId,
        rank: usize,
        world_size: usize,
        limit: Duration,
    ) -> Result<()> {
        let queue = &mut self.lock().queue;
        queue.require_immediate("joining other ranks")?;
        let joined = queue.stream().join(id, (rank, world_size), limit);
        joined.map_err(|error| error.during(format_args!("joining as rank {rank} of {world_size}")))
    }

    /// Its number among the handles of a job on several GPUs, or 0. `cudnn_train::World` opens those.
    pub fn rank(&self) -> usize {
        self.backend_stream().communicator().map_or(0, |ranks| ranks.rank)
    }

    /// How many [ranks](Self::rank) the job has, or 1.
    pub fn world_size(&self) -> usize {
        self.backend_stream().communicator().map_or(1, |ranks| ranks.world_size)
    }
}

/// Lays its `parts` end to end in one vector `y`, each in row-major order, and combines that with
/// the other [ranks'](Cudnn::rank). A half type becomes `f32` first.
///
/// All ranks must run the same collectives, of the same sizes, in the same order. In a model they
/// run beside the other steps, each as soon as its parts are ready. The interpreter, and a handle
/// that has joined no others, are the only rank. There is no gradient.
///
/// ```no_run
/// # use cudnn_safe::{Collective, Cudnn};
/// # let gpu = Cudnn::new(0)?;
/// let ranks = Collective::all_reduce().forward(&gpu, &[&gpu.scalar::<f32>(1.0)?])?;
/// assert_eq!(gpu.download(&ranks)?, [gpu.world_size() as f32]);
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[must_use]
pub struct Collective(CollectiveKind);

public_operation!(Collective);

impl Collective {
    /// Each rank gets the sum of all their vectors.
    pub const fn all_reduce() -> Self {
        Self(CollectiveKind::AllReduce)
    }

    /// Each rank gets the vector of rank 0.
    pub const fn broadcast() -> Self {
        Self(CollectiveKind::Broadcast)
    }

    /// Queues it.
    pub fn forward<T: Element>(
        &self,
        gpu: &Cudnn,
        parts: &[&TensorRef<T>],
    ) -> Result<Tensor<T::Wide>> {
        let parts = Ports::from_iter(parts.iter().map(|part| (PARTS, part.memory())));
        Ok(gpu.call(*self, parts)?.take(Y))
    }
}

impl Operation for Collective {
    fn signature(&self) -> Signature {
        let ports = vec![PortRule::input(PARTS).variadic(), PortRule::output(Y, "vector").wide()];
        let name = match self.0 {
            CollectiveKind::AllReduce => "all_reduce",
            CollectiveKind::Broadcast => "broadcast",
        };
        Signature { name, description: "a collective", ports }
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        let len = inputs.values().map(TensorDesc::len).fold(0, usize::saturating_add);
        Ok([(Y, TensorDesc::new([len], Layout::ChannelsFirst)?)].into())
    }

    /// It gathers the parts itself, so that no step of another lane comes between them and it.
    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        Ok(vec![context.recipe(|recipe| {
            let (tensor, mut first) = (recipe.output(Y, Layout::ChannelsFirst), 0);
            for part in context.variadic(PARTS) {
                let place = tensor.part((part.desc.packed(Layout::ChannelsFirst), first));
                recipe.copy(part, place, &[])?;
                first += part.desc.len();
            }
            recipe.step(Step::Collective(CollectiveCall { kind: self.0, tensor }));
            Ok(())
        })?])
    }

    fn is_opaque(&self) -> bool {
        true
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let values = inputs.values().flat_map(|part| part.to_vec::<f64>(Layout::ChannelsFirst));
        Ok([(Y, AnyArray::from_vec(outputs[Y].dims(), values.collect())?)].into())
    }
}
