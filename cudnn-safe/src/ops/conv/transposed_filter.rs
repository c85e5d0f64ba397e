//! The filter that makes a data gradient a forward product.

use crate::{
    error::Result,
    ir::{RecipeBuilder, Region},
    shape::{Layout, TensorDesc},
};

/// The filter with each group's inputs and outputs exchanged, packed with channels last.
pub(super) fn transposed_filter(
    recipe: &mut RecipeBuilder,
    w: Region,
    groups: usize,
) -> Result<Region> {
    let (&[filters, inputs, rows, columns], strides) = (w.desc.dims(), w.desc.strides()) else {
        unreachable!("the pass is in two dimensions")
    };
    let outputs = filters / groups;
    let dims = [groups, inputs, rows, columns, outputs];
    let strides = [outputs * strides[0], strides[1], strides[2], strides[3], strides[0]];
    let exchanged = w.view(TensorDesc::with_strides(&dims, &strides)?);
    let packed = TensorDesc::new(dims, Layout::ChannelsFirst)?;
    let staged = recipe.stage_input(exchanged, packed, w.data_type)?;
    Ok(staged
        .view(TensorDesc::new([groups * inputs, outputs, rows, columns], Layout::ChannelsLast)?))
}
