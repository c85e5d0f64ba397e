//! Short words for the arithmetic of an update.

use std::{cell::RefCell, collections::HashMap};

use cudnn_safe::{
    AnyArray, Binary, DataType, Layout, Net, Result, TensorDesc, Where,
    net::{AnyOperation, Assign, Convert, Fill, Scale, Value},
};

/// A net as it grows. Its methods take `&self`, so that calls nest.
#[derive(Default)]
pub(super) struct Graph {
    pub(super) net: RefCell<Net>,
    /// The latest value of each state.
    states: RefCell<HashMap<&'static str, Value>>,
}

impl Graph {
    pub(super) fn declare(&self, name: &'static str, of: DataType, dims: &[usize]) -> Result<()> {
        self.states.borrow_mut().insert(name, self.net.borrow_mut().state(name, of, dims)?);
        Ok(())
    }

    pub(super) fn state(&self, name: &str) -> Value {
        self.states.borrow()[name]
    }

    /// Overwrites a state with `x`, unless there is a `condition` that is false.
    pub(super) fn set(
        &self,
        name: &'static str,
        x: Value,
        condition: Option<Value>,
    ) -> Result<Value> {
        let old = self.state(name);
        let x = condition.map_or(Ok(x), |condition| self.choose(condition, x, old))?;
        let new = self.net.borrow_mut().apply(Assign::new(), [("x", x), ("state", old)])?;
        self.states.borrow_mut().insert(name, new);
        Ok(new)
    }

    pub(super) fn float(&self, value: f64) -> Result<Value> {
        Ok(self.net.borrow_mut().constant(AnyArray::from_vec([], vec![value as f32])?))
    }

    pub(super) fn integer(&self, value: i64) -> Result<Value> {
        Ok(self.net.borrow_mut().constant(AnyArray::from_vec([], vec![value])?))
    }

    /// A vector of one number.
    pub(super) fn fill(&self, len: usize, value: f64) -> Result<Value> {
        let desc = TensorDesc::new([len], Layout::ChannelsFirst)?;
        self.net.borrow_mut().apply(Fill::new(desc, DataType::F32, value), [])
    }

    pub(super) fn join(
        &self,
        operation: impl Into<AnyOperation>,
        parts: impl IntoIterator<Item = Value>,
    ) -> Result<Value> {
        self.net.borrow_mut().apply(operation, parts.into_iter().map(|part| ("parts", part)))
    }

    pub(super) fn unary(&self, operation: impl Into<AnyOperation>, x: Value) -> Result<Value> {
        self.net.borrow_mut().apply(operation, [("x", x)])
    }

    pub(super) fn binary(
        &self,
        operation: impl Into<AnyOperation>,
        a: Value,
        b: Value,
    ) -> Result<Value> {
        self.net.borrow_mut().apply(operation, [("a", a), ("b", b)])
    }

    pub(super) fn choose(&self, condition: Value, a: Value, b: Value) -> Result<Value> {
        self.net.borrow_mut().apply(Where, [("condition", condition), ("a", a), ("b", b)])
    }

    pub(super) fn widen(&self, x: Value) -> Result<Value> {
        self.unary(Convert::new(DataType::F32, Layout::ChannelsFirst), x)
    }

    pub(super) fn scale(&self, x: Value, factor: f64) -> Result<Value> {
        if factor == 1.0 { Ok(x) } else { self.unary(Scale::new(factor), x) }
    }

    /// The sum of two values, each times its factor.
    pub(super) fn blend(&self, (p, a): (f64, Value), (q, b): (f64, Value)) -> Result<Value> {
        self.binary(Binary::Add, self.scale(a, p)?, self.scale(b, q)?)
    }
}
