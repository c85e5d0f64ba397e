//! cuDNN's engines for an operation graph.

use std::{fmt, str::FromStr, sync::Arc};

use cudnn_sys::{
    cudnnBackendAttributeName_t as Name, cudnnBackendBehaviorNote_t as Behavior,
    cudnnBackendDescriptorType_t as Kind, cudnnBackendHeurMode_t, cudnnBackendKnobType_t,
    cudnnBackendNumericalNote_t as Numerical,
};

use super::{
    CudnnHandle,
    descriptor::{Child, Descriptor},
    idle_handles::RawHandle,
    nodes::Nodes,
};
use crate::{
    error::{Error, Result, invalid},
    ir::cudnn::CudnnGraph,
};

/// More than the notes or the knobs that an engine can have.
const LIST_CAPACITY: usize = 64;

/// A finalised operation graph.
pub(crate) struct OperationGraph {
    descriptor: Descriptor,
    pub(super) nodes: Nodes,
    handle: Arc<RawHandle>,
}

// SAFETY: the raw pointers in `nodes` are to descriptors that it owns.
unsafe impl Send for OperationGraph {}
// SAFETY: as above.
unsafe impl Sync for OperationGraph {}

/// One of cuDNN's ways to rank engines.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Heuristic {
    /// Quick.
    A,
    /// Slower, and sometimes better.
    B,
    /// Unranked engines that run nearly anything.
    Fallback,
}

/// What cuDNN says about an engine.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum EngineNote {
    TensorCore,
    /// It rounds its inputs, or its partial sums, to a narrower type.
    ReducedPrecision,
    /// It multiplies transforms of its inputs: Winograd or FFT.
    WinogradOrFft,
    /// A Winograd transform so large that it loses digits even in `f32`.
    WinogradTile13x13,
    Nondeterministic,
    RuntimeCompilation,
}

impl OperationGraph {
    pub(in crate::backend) fn new(handle: &CudnnHandle, graph: &CudnnGraph) -> Result<Arc<Self>> {
        let nodes = Nodes::new(handle.library(), graph)?;
        let descriptor =
            Descriptor::new(handle.library(), Kind::CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)?
                .with(Name::CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle.raw())?
                .with_all(Name::CUDNN_ATTR_OPERATIONGRAPH_OPS, &nodes.operations)?
                .finalize()?;
        Ok(Arc::new(Self { descriptor, nodes, handle: handle.keep_alive() }))
    }

    /// The engines that `heuristic` proposes, best first.
    pub(crate) fn engines(self: &Arc<Self>, heuristic: Heuristic) -> Result<Vec<Engine>> {
        let mode = match heuristic {
            Heuristic::A => cudnnBackendHeurMode_t::CUDNN_HEUR_MODE_A,
            Heuristic::B => cudnnBackendHeurMode_t::CUDNN_HEUR_MODE_B,
            Heuristic::Fallback => cudnnBackendHeurMode_t::CUDNN_HEUR_MODE_FALLBACK,
        };
        let query = self
            .describe(Kind::CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)?
            .with(Name::CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, self.descriptor.child())?
            .with(Name::CUDNN_ATTR_ENGINEHEUR_MODE, mode)?
            .finalize()?;
        let results = Name::CUDNN_ATTR_ENGINEHEUR_RESULTS;
        let count = query.count::<Child>(results)?;
        let configs =
            query.get_children(results, Kind::CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count)?;
        let engine = |config: Descriptor| {
            let (name, kind) =
                (Name::CUDNN_ATTR_ENGINECFG_ENGINE, Kind::CUDNN_BACKEND_ENGINE_DESCRIPTOR);
            let engine = config.get_children(name, kind, 1).ok()?.pop()?;
            Engine::new(self, config, engine, Vec::new()).ok()
        };
        Ok(configs.into_iter().filter_map(engine).collect())
    }

    /// The engine that an earlier [`Engine::id`] named.
    pub(crate) fn engine(self: &Arc<Self>, id: &EngineId) -> Result<Engine> {
        let engine = self
            .describe(Kind::CUDNN_BACKEND_ENGINE_DESCRIPTOR)?
            .with(Name::CUDNN_ATTR_ENGINE_OPERATION_GRAPH, self.descriptor.child())?
            .with(Name::CUDNN_ATTR_ENGINE_GLOBAL_INDEX, id.index)?
            .finalize()?;
        let knob = |&(kind, value): &(i32, i64)| {
            self.describe(Kind::CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)?
                .with(Name::CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, cudnnBackendKnobType_t(kind))?
                .with(Name::CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value)?
                .finalize()
        };
        let knobs = id.knobs.iter().map(knob).collect::<Result<Vec<_>>>()?;
        let mut config = self
            .describe(Kind::CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)?
            .with(Name::CUDNN_ATTR_ENGINECFG_ENGINE, engine.child())?;
        if !knobs.is_empty() {
            let children: Vec<_> = knobs.iter().map(Descriptor::child).collect();
            config = config.with_all(Name::CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, &children)?;
        }
        Engine::new(self, config.finalize()?, engine, knobs)
    }

    pub(super) fn describe(&self, kind: Kind) -> Result<Descriptor> {
        Descriptor::new(self.handle.library, kind)
    }
}

/// An engine with its knobs set.
pub(crate) struct Engine {
    pub(super) config: Descriptor,
    _engine: Descriptor,
    _knobs: Vec<Descriptor>,
    index: i64,
    notes: Vec<EngineNote>,
    pub(super) graph: Arc<OperationGraph>,
}

impl Engine {
    fn new(
        graph: &Arc<OperationGraph>,
        config: Descriptor,
        engine: Descriptor,
        knobs: Vec<Descriptor>,
    ) -> Result<Self> {
        let numerical = engine.get_all(Name::CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, LIST_CAPACITY)?;
        let behavior = engine.get_all(Name::CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, LIST_CAPACITY)?;
        let mut notes: Vec<_> = numerical.into_iter().filter_map(note).collect();
        if behavior.contains(&Behavior::CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) {
            notes.push(EngineNote::RuntimeCompilation);
        }
        let index = engine.get(Name::CUDNN_ATTR_ENGINE_GLOBAL_INDEX)?;
        Ok(Self { config, _engine: engine, _knobs: knobs, index, notes, graph: Arc::clone(graph) })
    }

    /// Its number among the engines for this kind of graph.
    pub(crate) fn index(&self) -> i64 {
        self.index
    }

    pub(crate) fn notes(&self) -> &[EngineNote] {
        &self.notes
    }

    pub(crate) fn has(&self, note: EngineNote) -> bool {
        self.notes.contains(&note)
    }

    pub(crate) fn id(&self) -> Result<EngineId> {
        let (name, kind) =
            (Name::CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, Kind::CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
        let setting = |knob: &Descriptor| {
            let kind: cudnnBackendKnobType_t = knob.get(Name::CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE)?;
            Ok((kind.0, knob.get(Name::CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE)?))
        };
        let knobs = self.config.get_children(name, kind, LIST_CAPACITY)?;
        let mut knobs = knobs.iter().map(setting).collect::<Result<Vec<_>>>()?;
        knobs.sort_unstable();
        Ok(EngineId { index: self.index, knobs })
    }
}

fn note(note: Numerical) -> Option<EngineNote> {
    Some(match note {
        Numerical::CUDNN_NUMERICAL_NOTE_TENSOR_CORE => EngineNote::TensorCore,
        Numerical::CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS
        | Numerical::CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION => {
            EngineNote::ReducedPrecision
        }
        Numerical::CUDNN_NUMERICAL_NOTE_FFT | Numerical::CUDNN_NUMERICAL_NOTE_WINOGRAD => {
            EngineNote::WinogradOrFft
        }
        Numerical::CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13 => EngineNote::WinogradTile13x13,
        Numerical::CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC => EngineNote::Nondeterministic,
        _ => return None,
    })
}

/// Names an engine and its knobs within one release of cuDNN, as `index,knob=value,...`.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct EngineId {
    index: i64,
    knobs: Vec<(i32, i64)>,
}

impl fmt::Display for EngineId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.index)?;
        self.knobs.iter().try_for_each(|(kind, value)| write!(f, ",{kind}={value}"))
    }
}

impl FromStr for EngineId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let knob = |setting: &str| {
            let (kind, value) = setting.split_once('=')?;
            Some((kind.parse().ok()?, value.parse().ok()?))
        };
        let parse = || {
            let mut fields = text.split(',');
            let index = fields.next()?.parse().ok()?;
            Some(Self { index, knobs: fields.map(knob).collect::<Option<_>>()? })
        };
        parse().ok_or_else(|| invalid!("no engine is named {text}"))
    }
}
