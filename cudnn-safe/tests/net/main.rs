//! Nets, on the CPU: building, binding, printing, interpreting and differentiating them.

mod attention;
mod building;
mod elementwise;
mod gradients;
mod indexing;
mod interpreting;
mod loss;
mod matmul;
mod norm;
mod passes;
mod preprocess;
mod printing;
mod reduce;
mod resample;
mod rnn;
mod shape;

use std::{borrow::Borrow, collections::BTreeMap, fmt::Debug};

use cudnn_safe::{
    AnyArray, DataType, Dim, ErrorKind, Layout, Net, Result, Storable,
    net::{AnyOperation, Value},
    reference::{self, Array},
};

const FIRST: Layout = Layout::ChannelsFirst;

/// Values from −2 to 2 that keep clear of each other, so that no small step changes a maximum.
fn scattered(dims: &[usize], seed: usize) -> Array {
    let golden_ratio = (1.0 + 5.0_f64.sqrt()) / 2.0;
    let value = |at: usize| ((at + 1 + 1000 * seed) as f64 * golden_ratio).fract() * 4.0 - 2.0;
    Array::new(dims, FIRST, &(0..dims.iter().product()).map(value).collect::<Vec<_>>()).unwrap()
}

fn any(dims: &[usize], seed: usize) -> AnyArray {
    scattered(dims, seed).into()
}

fn array<T: Storable>(dims: &[usize], values: &[T]) -> AnyArray {
    AnyArray::new(dims, FIRST, values).unwrap()
}

/// The outputs of one operation, by port.
fn outputs(
    operation: impl Into<AnyOperation>,
    inputs: &[(&str, impl Borrow<AnyArray>)],
) -> Result<BTreeMap<String, AnyArray>> {
    reference::run(operation, inputs.iter().map(|(port, array)| (*port, array.borrow())))
}

/// Its output `y`.
fn apply(
    operation: impl Into<AnyOperation>,
    inputs: &[(&str, impl Borrow<AnyArray>)],
) -> Result<AnyArray> {
    Ok(outputs(operation, inputs)?["y"].clone())
}

fn input(net: &mut Net, name: &str, data_type: DataType, dims: &[usize]) -> Value {
    net.input(name, data_type, Vec::from_iter(dims.iter().copied().map(Dim::Fixed)), FIRST).unwrap()
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: Result<T>, says: &str) {
    let error = outcome.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::InvalidArgument | ErrorKind::Unsupported), "{error}");
    assert!(error.to_string().contains(says), "{error}");
}
