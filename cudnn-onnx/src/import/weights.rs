//! Which initializers training may change.

use std::collections::BTreeSet;

use cudnn_safe::AnyArray;

use super::shape_deciding;
use crate::format::{Document, Origin, Slot};

/// The first input of `BatchNormalization` that is a running statistic.
const FIRST_STATISTIC: usize = 3;

/// Exporters also store as initializers a formula's numbers, and settings such as a resize's scales.
pub(crate) fn weights(document: &Document) -> Vec<(Slot, &AnyArray)> {
    let (mut read, mut is_fixed) = (BTreeSet::new(), shape_deciding(document));
    document.graph.walk(&mut |node| {
        read.extend(node.inputs.iter().flatten().copied());
        if node.operator == "BatchNormalization" {
            node.inputs.iter().skip(FIRST_STATISTIC).flatten().for_each(|&x| is_fixed[x] = true);
        }
    });
    let weight = |slot: Slot| match &document.values[slot].origin {
        Origin::Initializer(Ok(array)) if array.data_type().is_float() => Some((slot, array)),
        _ => None,
    };
    let floats = read.into_iter().filter(|&slot| !is_fixed[slot]).filter_map(weight);
    floats.filter(|(_, array)| !array.dims().is_empty()).collect()
}
