//! The names and the shapes of a model's inputs and outputs.

use std::collections::BTreeMap;

use crate::{
    error::{Result, ensure, invalid},
    ir::{Net, NetBuilder, Origin},
    shape::TensorType,
};

/// Tensors by their names.
pub(super) type Named<T> = BTreeMap<String, T>;

/// The dimensions of each input, in the order of their names.
pub(super) type Shapes<'a> = [(&'a str, &'a [usize])];

pub(super) type ShapeKey = Vec<(String, Vec<usize>)>;

/// The inputs of a net whose shapes are known.
pub(super) fn input_types(net: &Net) -> Result<Named<TensorType>> {
    let input = |(value, origin): (_, &Origin)| match origin {
        Origin::Input { name, .. } => Some(net.tensor_type(value).map(|x| (name.clone(), x))),
        _ => None,
    };
    net.origins().filter_map(input).collect()
}

pub(super) fn output_types(net: &Net) -> Result<Named<TensorType>> {
    let outputs = net.named_outputs().iter();
    outputs.map(|(name, value)| Ok((name.clone(), net.tensor_type(*value)?))).collect()
}

pub(super) fn shape_key(shapes: &Shapes) -> ShapeKey {
    shapes.iter().map(|&(name, dims)| (name.into(), dims.into())).collect()
}

/// Checks that `shapes` are those of `inputs`.
pub(super) fn require_shapes(inputs: &Named<TensorType>, shapes: &Shapes) -> Result<()> {
    for &(name, dims) in shapes {
        let unknown = || invalid!("there is no input {name:?}, only {:?}", inputs.keys());
        let wanted = inputs.get(name).ok_or_else(unknown)?.desc.dims();
        ensure!(dims == wanted, "the input {name:?} is {dims:?}, but must be {wanted:?}");
    }
    inputs.keys().try_for_each(|name| shape_of(shapes, name).map(drop))
}

pub(super) fn shape_of<'a>(shapes: &Shapes<'a>, input: &str) -> Result<&'a [usize]> {
    let found = shapes.binary_search_by_key(&input, |(name, _)| name);
    found.map(|index| shapes[index].1).map_err(|_| invalid!("the input {input:?} is missing"))
}
