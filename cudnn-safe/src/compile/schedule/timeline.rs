//! Spreads the steps over streams, plans their working memory, and finds what each must wait for.

use std::{array, collections::BTreeMap, ops::Range};

use super::{
    arena::{Request, assign_offsets},
    place::{Buffer, Placement},
};
use crate::{backend::Arena, ir::Access, ops::collective::Collective};

/// A small kernel in a graph takes 1.05 µs in a chain, and 0.35 µs across four branches.
const COMPUTE_LANES: usize = 4;

/// Collectives have the last lane to themselves. There they keep their order, as NCCL requires, and
/// each starts once its inputs are written, however late it comes in the net.
const LANES: usize = COMPUTE_LANES + 1;

/// A step that writes more fills a GPU by itself, so that it may as well wait for memory.
const SMALL_BYTES: usize = 2 << 20;

/// For so many steps at most, a small buffer is kept from a branch that would have to wait for it.
const LOOKAHEAD: usize = 32;

/// What a step needs besides its operands.
#[derive(Clone, Copy)]
pub(in crate::compile) struct Needs {
    pub(in crate::compile) workspace: usize,
    /// Whether it must not run beside, or change places with, another such step.
    pub(in crate::compile) is_serial: bool,
}

pub(in crate::compile) struct Timeline {
    pub(in crate::compile) slots: Vec<Slot>,
    /// For each working buffer, in bytes into the arena.
    pub(in crate::compile) offsets: Vec<usize>,
    pub(in crate::compile) arena_bytes: usize,
}

/// When and where a step runs.
pub(in crate::compile) struct Slot {
    /// The steps of a lane run in their order.
    pub(in crate::compile) lane: usize,
    /// The steps of other lanes that it waits for.
    pub(in crate::compile) after: Vec<usize>,
    /// In bytes into the arena.
    pub(in crate::compile) workspace: usize,
}

/// For each lane, the moment of the last step there that is meant. Step `n` is at the moment
/// `n + 1`, and the inputs arrive at 0.
#[derive(Clone, Copy, Default)]
struct Clock([usize; LANES]);

impl Clock {
    fn join(self, other: Self) -> Self {
        Self(array::from_fn(|lane| self.0[lane].max(other.0[lane])))
    }

    fn covers(self, other: Self) -> bool {
        (0..LANES).all(|lane| self.0[lane] >= other.0[lane])
    }
}

/// A buffer, a workspace, or the turn that serial steps take.
#[derive(Clone, Default)]
struct Resource {
    /// In the arena.
    bytes: usize,
    life: Option<Range<usize>>,
    written: Clock,
    accessed: Clock,
}

impl Resource {
    fn live_at(&mut self, moment: usize) {
        let life = self.life.get_or_insert(moment..moment);
        *life = life.start.min(moment)..life.end.max(moment + 1);
    }
}

impl Timeline {
    /// With no `branches`, there is one lane.
    pub(in crate::compile) fn new(placement: &Placement, needs: &[Needs], branches: bool) -> Self {
        let (first_workspace, steps) = (placement.buffers.len(), needs.len());
        let turn = first_workspace + steps;
        let accesses = |step: usize| {
            let operands = placement.steps[step].operands.iter();
            let operands = operands.map(|(_, place, access)| (place.buffer, *access));
            let turn = needs[step].is_serial.then_some((turn, Access::State));
            operands.chain([(first_workspace + step, Access::Output)]).chain(turn)
        };
        let buffers = placement.buffers.iter().map(|buffer| match buffer {
            Buffer::Working(tensor) => tensor.bytes(),
            Buffer::Constant(_) | Buffer::State(_) => 0,
        });
        let sizes = buffers.chain(needs.iter().map(|needs| needs.workspace)).chain([0]);
        let round =
            |bytes: usize| bytes.div_ceil(Arena::ALIGNMENT).saturating_mul(Arena::ALIGNMENT);
        let mut resources: Vec<_> =
            sizes.map(|bytes| Resource { bytes: round(bytes), ..Resource::default() }).collect();

        placement.inputs.iter().for_each(|(_, place)| resources[place.buffer].live_at(0));
        let (mut lanes, mut demands, mut tails) = (Vec::new(), Vec::new(), Clock::default());
        for step in 0..steps {
            let demand = accesses(step).map(|(resource, access)| match access {
                Access::Input => resources[resource].written,
                // Each element of a buffer is first written once, and read only after that.
                Access::Output => Clock::default(),
                Access::State => resources[resource].accessed,
            });
            let demand = demand.fold(Clock::default(), Clock::join);
            let lane = match (branches, placement.steps[step].operation.is::<Collective>()) {
                (false, _) => 0,
                (true, false) => choose_lane(demand, tails),
                (true, true) => COMPUTE_LANES,
            };
            tails.0[lane] = step + 1;
            for (resource, access) in accesses(step) {
                let resource = &mut resources[resource];
                if lane == COMPUTE_LANES {
                    // Memory that a step in between had used would hold it back.
                    resource.live_at(demand.0.into_iter().fold(0, usize::max) + 1);
                }
                resource.live_at(step + 1);
                resource.accessed.0[lane] = step + 1;
                if access != Access::Input {
                    resource.written.0[lane] = step + 1;
                }
            }
            lanes.push(lane);
            demands.push(demand);
        }
        placement.outputs.iter().for_each(|(_, place)| resources[place.buffer].live_at(steps + 1));

        let (finished, _) = synchronise(&lanes, &demands);
        let requests: Vec<_> =
            resources.iter().map(|resource| request(resource, &finished)).collect();
        let offsets = assign_offsets(&requests);
        let vacated = last_tenants(&resources, &requests, &offsets);
        for (step, demand) in demands.iter_mut().enumerate() {
            *demand =
                accesses(step).map(|(resource, _)| vacated[resource]).fold(*demand, Clock::join);
        }
        let (_, waits) = synchronise(&lanes, &demands);

        let ends =
            requests.iter().zip(&offsets).map(|(request, at)| at.saturating_add(request.bytes));
        let slots = lanes.into_iter().zip(waits).zip(&offsets[first_workspace..]);
        Self {
            slots: slots
                .map(|((lane, after), &workspace)| Slot { lane, after, workspace })
                .collect(),
            arena_bytes: ends.max().unwrap_or(0),
            offsets,
        }
    }
}

/// The lane that ends in a step that is waited for anyway, or else the one that has rested longest.
fn choose_lane(demand: Clock, tails: Clock) -> usize {
    let follows = |&lane: &usize| tails.0[lane] > 0 && demand.0[lane] == tails.0[lane];
    let followed = (0..COMPUTE_LANES).filter(follows).max_by_key(|&lane| tails.0[lane]);
    followed.or_else(|| (0..COMPUTE_LANES).min_by_key(|&lane| tails.0[lane])).unwrap_or(0)
}

/// For each step, all that is done when it is, and the steps that it must wait for explicitly.
fn synchronise(lanes: &[usize], demands: &[Clock]) -> (Vec<Clock>, Vec<Vec<usize>>) {
    let (mut finished, mut waits) = (Vec::<Clock>::new(), Vec::new());
    let mut tails = [Clock::default(); LANES];
    for (step, (&lane, demand)) in lanes.iter().zip(demands).enumerate() {
        let (mut clock, mut after) = (tails[lane], Vec::new());
        for other in 0..LANES {
            if demand.0[other] > clock.0[other] {
                let awaited = demand.0[other] - 1;
                clock = clock.join(finished[awaited]);
                after.push(awaited);
            }
        }
        clock.0[lane] = step + 1;
        tails[lane] = clock;
        finished.push(clock);
        waits.push(after);
    }
    (finished, waits)
}

/// A small resource lives on while steps that are not ordered after its users may run.
fn request(resource: &Resource, finished: &[Clock]) -> Request {
    let Some(mut life) = resource.life.clone() else { return Request { bytes: 0, life: 0..0 } };
    if (1..=SMALL_BYTES).contains(&resource.bytes) {
        let mut later = life.end..(life.end + LOOKAHEAD).min(finished.len() + 1);
        let unordered = later.rfind(|moment| !finished[moment - 1].covers(resource.accessed));
        life.end = unordered.map_or(life.end, |moment| moment + 1);
    }
    Request { bytes: resource.bytes, life }
}

/// For each resource, the last uses of those that had its memory before it.
fn last_tenants(resources: &[Resource], requests: &[Request], offsets: &[usize]) -> Vec<Clock> {
    let mut order: Vec<_> = (0..requests.len()).filter(|&at| requests[at].bytes > 0).collect();
    order.sort_by_key(|&index| requests[index].life.start);
    // Each entry holds from its offset to the next one's.
    let mut tenants = BTreeMap::from([(0, Clock::default())]);
    let mut vacated = vec![Clock::default(); requests.len()];
    for index in order {
        let (start, end) = (offsets[index], offsets[index].saturating_add(requests[index].bytes));
        for border in [start, end] {
            let tenant = tenants.range(..=border).next_back().map(|(_, tenant)| *tenant);
            tenants.insert(border, tenant.unwrap_or_default());
        }
        while let Some((&at, &tenant)) = tenants.range(start..end).next() {
            vacated[index] = vacated[index].join(tenant);
            tenants.remove(&at);
        }
        tenants.insert(start, resources[index].accessed);
    }
    vacated
}
