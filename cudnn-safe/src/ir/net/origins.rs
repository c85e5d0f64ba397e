//! What the compiler may ask of a net's values.

use super::{
    Net,
    graph::{Definition, Mutability, Origin},
};
use crate::{error::Result, ir::Value, shape::Dim};

impl Net {
    /// Each value with where it comes from, in the order of their definition.
    pub(crate) fn origins(&self) -> impl ExactSizeIterator<Item = (Value, &Origin)> {
        let values = self.values.iter().enumerate();
        values.map(|(index, definition)| (Value { net: self.id, index }, &definition.origin))
    }

    /// Where one of this net's own values comes from.
    pub(crate) fn origin(&self, value: Value) -> &Origin {
        &self.values[value.index].origin
    }

    /// Whether one of this net's own values is state that some node has since overwritten.
    pub(crate) fn is_overwritten(&self, value: Value) -> bool {
        matches!(self.values[value.index].mutability, Mutability::UpdatedTo(_))
    }

    /// Whether one of this net's own values is some version of some state.
    pub(crate) fn is_state(&self, value: Value) -> bool {
        self.values[value.index].mutability != Mutability::Immutable
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = (&str, &[Dim])> {
        self.values.iter().filter_map(|definition| match &definition.origin {
            Origin::Input { name, dims, .. } => Some((&**name, &**dims)),
            _ => None,
        })
    }

    /// The inputs by name, in the order in which they were added.
    #[doc(hidden)]
    pub fn named_inputs(&self) -> impl Iterator<Item = (&str, Value)> {
        self.origins().filter_map(|(value, origin)| match origin {
            Origin::Input { name, .. } => Some((&**name, value)),
            _ => None,
        })
    }

    pub(crate) fn named_outputs(&self) -> &[(String, Value)] {
        &self.outputs
    }

    /// Adds the like of an input, state or constant of `other`. A node's output gives `None`.
    pub(crate) fn adopt(&mut self, other: &Self, value: Value) -> Result<Option<Value>> {
        let &Definition { ref origin, data_type, .. } = other.definition(value)?;
        Ok(Some(match origin {
            Origin::Input { name, dims, layout } => {
                self.input(name, data_type, dims.clone(), *layout)?
            }
            Origin::State { name, desc } => self.state(name, data_type, desc.dims())?,
            Origin::Constant(array) => self.constant(array.clone()),
            Origin::Node(_) => return Ok(None),
        }))
    }
}
