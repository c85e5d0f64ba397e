//! The list of calls that becomes a net.
//!
//! While a thread traces, the tensors that it makes have no memory, and its calls only add to the
//! list. Such a tensor is refused wherever an address would be needed.

use std::{
    cell::RefCell,
    marker::PhantomData,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use super::{Memory, Stream, TracedKernel, memory::Owner, symbol::Symbol};
#[cfg(feature = "full")]
use crate::ir::{Net, Value};
use crate::{
    error::{Error, ErrorKind, Result},
    ir::{AnyArray, AnyOperation, Policy, Ports},
    shape::TensorType,
};

/// A call that was traced. Each of its tensors is traced too, or real and kept alive.
pub(crate) enum Event {
    Run {
        operation: AnyOperation,
        operands: Ports<Memory>,
        policy: Policy,
    },
    Upload {
        values: AnyArray,
        tensor: Memory,
    },
    Kernel {
        kernel: Arc<TracedKernel>,
        tensors: Vec<Memory>,
    },
    #[cfg(feature = "full")]
    Call {
        net: Box<Net>,
        inputs: Vec<(Value, Memory)>,
        outputs: Vec<(Value, Memory)>,
    },
    Gradients {
        loss: Memory,
        tensors: Vec<Memory>,
        gradients: Vec<Memory>,
    },
    Output {
        name: String,
        tensor: Memory,
    },
}

struct OpenTrace {
    id: u64,
    stream: Arc<Stream>,
    symbols: usize,
    events: Vec<Event>,
}

thread_local! {
    static OPEN: RefCell<Option<OpenTrace>> = const { RefCell::new(None) };
}

/// This thread's trace, which ends when this is dropped.
pub(crate) struct Tracing(PhantomData<*const ()>);

impl Tracing {
    pub(crate) fn start(stream: &Arc<Stream>) -> Result<Self> {
        static TRACES: AtomicU64 = AtomicU64::new(0);
        OPEN.with_borrow_mut(|open| {
            if open.is_some() {
                return Err(refusal("tracing another function"));
            }
            let (id, stream) = (TRACES.fetch_add(1, Ordering::Relaxed), Arc::clone(stream));
            *open = Some(OpenTrace { id, stream, symbols: 0, events: Vec::new() });
            Ok(Self(PhantomData))
        })
    }

    pub(crate) fn finish(self) -> Vec<Event> {
        OPEN.take().map_or_else(Vec::new, |trace| trace.events)
    }
}

impl Drop for Tracing {
    fn drop(&mut self) {
        drop(OPEN.take());
    }
}

/// Gives `None` unless this thread traces on `stream`.
fn with_trace<R>(stream: &Stream, work: impl FnOnce(&mut OpenTrace) -> R) -> Option<R> {
    let is_ours = |trace: &&mut OpenTrace| std::ptr::eq(&*trace.stream, stream);
    OPEN.try_with(|open| open.borrow_mut().as_mut().filter(is_ours).map(work)).ok()?
}

pub(super) fn refusal(action: &str) -> Error {
    let advice = "is not possible while a function is traced\n  fix: do it outside `compile`";
    Error::new(ErrorKind::Recording, format_args!("{action} {advice}"))
}

impl Stream {
    /// Whether this thread's calls are traced, and not run.
    pub(crate) fn is_tracing(&self) -> bool {
        with_trace(self, |_| ()).is_some()
    }

    /// A tensor with no memory, if this thread traces.
    pub(super) fn symbol(self: &Arc<Self>, tensor: TensorType) -> Option<Memory> {
        with_trace(self, |trace| {
            let symbol = Symbol::new(self, trace.id, trace.symbols, tensor);
            trace.symbols += 1;
            Memory::traced(self, tensor, Arc::new(symbol))
        })
    }

    /// Another hold on `tensor`, for an [`Event`] of this thread's trace.
    pub(crate) fn retain(&self, tensor: &Memory) -> Result<Memory> {
        match &tensor.owner {
            Owner::Traced(symbol) if with_trace(self, |open| open.id) == Some(symbol.trace) => {}
            Owner::Borrowed { .. } => {
                let message = "a model cannot keep borrowed memory alive\n  fix: make it an input, \
                               or `Cudnn::convert` it to a `Tensor` before `compile`";
                return Err(Error::new(ErrorKind::Recording, message));
            }
            _ => tensor.require_stream(self)?,
        }
        Ok(tensor.share())
    }

    /// Adds to this thread's trace, which is [open](Self::is_tracing).
    pub(crate) fn log(&self, event: Event) {
        with_trace(self, |trace| trace.events.push(event));
    }
}
