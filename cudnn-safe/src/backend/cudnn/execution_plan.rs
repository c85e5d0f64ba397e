//! An engine that is ready to launch.

use std::{
    iter, ptr,
    sync::{Arc, Mutex, PoisonError},
};

use cudarc::driver::CudaStream;
use cudnn_sys::{cudnnBackendAttributeName_t as Name, cudnnBackendDescriptorType_t as Kind};

use super::{
    CudnnHandle, Engine, EngineId,
    descriptor::{Descriptor, DevicePointer},
    idle_handles::RawHandle,
    nodes::Argument,
    status::check,
};
use crate::{backend::bindings::Bindings, error::Result};

pub(in crate::backend) struct ExecutionPlan {
    last_launch: Mutex<VariantPack>,
    descriptor: Descriptor,
    pub(in crate::backend) engine: Engine,
    pub(in crate::backend) id: EngineId,
    pub(in crate::backend) workspace: usize,
    /// The one that it was built with. Any handle of the context may launch it.
    _handle: Arc<RawHandle>,
}

/// The addresses of a launch. Its descriptor serves again while they stay the same.
#[derive(Default)]
struct VariantPack {
    /// The workspace, and then each tensor.
    pointers: Vec<DevicePointer>,
    descriptor: Option<Descriptor>,
}

impl ExecutionPlan {
    /// `compiled` is what [`serialize`](Self::serialize) gave for this engine, which saves compiling.
    pub(in crate::backend) fn new(
        handle: &CudnnHandle,
        engine: Engine,
        compiled: Option<&[u8]>,
    ) -> Result<Self> {
        let graph = &engine.graph;
        let plan = graph
            .describe(Kind::CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)?
            .with(Name::CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle.raw())?;
        let descriptor = match compiled {
            Some(json) => plan.with_all(Name::CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, json),
            None => plan.with(Name::CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine.config.child()),
        }?
        .finalize()?;
        let workspace = descriptor.get::<i64>(Name::CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)?;
        let workspace = workspace.try_into().unwrap_or(usize::MAX);
        let (id, _handle) = (engine.id()?, handle.keep_alive());
        Ok(Self { last_launch: Mutex::default(), descriptor, id, engine, workspace, _handle })
    }

    pub(in crate::backend) fn serialize(&self) -> Result<Vec<u8>> {
        let name = Name::CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
        self.descriptor.get_all(name, self.descriptor.count::<u8>(name)?)
    }

    /// # Safety
    /// `bindings` holds the tensors of the graph, and `workspace` is at least `self.workspace`
    /// bytes, until the work is done.
    pub(in crate::backend) unsafe fn launch(
        &self,
        handle: &CudnnHandle,
        stream: &CudaStream,
        bindings: Bindings,
        workspace: u64,
    ) -> Result<()> {
        let graph = &self.engine.graph;
        let tensors = graph.nodes.arguments.iter().map(|argument| match argument {
            Argument::Memory(location) => bindings.address(*location),
            Argument::Value(value) => ptr::from_ref(value).expose_provenance() as u64,
        });
        let wanted = iter::once(workspace).chain(tensors).map(DevicePointer);
        let VariantPack { pointers, descriptor } =
            &mut *self.last_launch.lock().unwrap_or_else(PoisonError::into_inner);
        if !wanted.clone().eq(pointers.iter().copied()) {
            *descriptor = None;
            pointers.clear();
            pointers.extend(wanted);
        }
        let pack = match descriptor {
            Some(pack) => pack,
            None => descriptor.insert(self.variant_pack(pointers)?),
        };
        let (library, handle) = (handle.library(), handle.on(stream)?);
        // SAFETY: the pack names the caller's memory for each tensor of this plan, and the graph's
        // own for each number.
        check(library, unsafe {
            library.cudnnBackendExecute(handle, self.descriptor.raw(), pack.raw())
        })
    }

    fn variant_pack(&self, pointers: &[DevicePointer]) -> Result<Descriptor> {
        let graph = &self.engine.graph;
        graph
            .describe(Kind::CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)?
            .with(Name::CUDNN_ATTR_VARIANT_PACK_WORKSPACE, pointers[0])?
            .with_all(Name::CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, &graph.nodes.unique_ids)?
            .with_all(Name::CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, &pointers[1..])?
            .finalize()
    }
}
