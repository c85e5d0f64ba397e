//! A net as steps over buffers.

use crate::{
    ir::{ALIGNMENT, Access, AnyOperation, Operand, Policy, Port, Ports, Problem, Scalars, Value},
    shape::{Part, TensorType},
};

pub(in crate::compile) struct Placement {
    pub(in crate::compile) buffers: Vec<Buffer>,
    /// In an order in which they can run.
    pub(in crate::compile) steps: Vec<Step>,
    /// Where each input that is used is copied to before the steps. Its type there may be another.
    pub(in crate::compile) inputs: Vec<(String, Place)>,
    /// Where each output is copied from afterwards, likewise.
    pub(in crate::compile) outputs: Vec<(String, Place)>,
    /// By value.
    pub(super) places: Vec<Option<Place>>,
}

/// Memory that starts on a boundary of 256 bytes, and holds one packed tensor.
pub(in crate::compile) enum Buffer {
    /// It lasts from its first write to its last read within a run.
    Working(TensorType),
    /// A value that depends on constants alone.
    Constant(Value),
    State(String),
}

/// A tensor within a buffer.
#[derive(Clone, Copy, Debug)]
pub(in crate::compile) struct Place {
    pub(in crate::compile) buffer: usize,
    pub(in crate::compile) tensor: TensorType,
    /// In elements.
    pub(in crate::compile) offset: usize,
}

pub(in crate::compile) struct Step {
    pub(in crate::compile) operation: AnyOperation,
    pub(in crate::compile) operands: Vec<(Port, Place, Access)>,
    /// The index of the node that it is, or is a copy for.
    pub(super) node: usize,
}

impl Place {
    pub(super) fn part(self, (desc, offset): Part) -> Self {
        Self { tensor: TensorType { desc, ..self.tensor }, offset: self.offset + offset, ..self }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        (self.buffer, self.offset) == (other.buffer, other.offset)
            && self.tensor.desc.lies_like(&other.tensor.desc)
    }

    pub(in crate::compile) fn operand(&self) -> Operand {
        let aligned = (self.offset * self.tensor.data_type.bytes()).is_multiple_of(ALIGNMENT);
        Operand { aligned, ..self.tensor.into() }
    }
}

impl Step {
    pub(in crate::compile) fn problem(&self, policy: Policy) -> (Problem, Scalars) {
        let (operation, scalars) = self.operation.split_scalars();
        (Problem { operation, operands: self.map(Place::operand), policy }, scalars)
    }

    pub(in crate::compile) fn map<T>(&self, mut convert: impl FnMut(&Place) -> T) -> Ports<T> {
        self.operands.iter().map(|(port, place, _)| (*port, convert(place))).collect()
    }
}
