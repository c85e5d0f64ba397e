//! All trained parameters in one vector, so that one launch updates them all.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use cudnn_safe::{AnyArray, Layout, TensorDesc};

use crate::{
    error::{Result, ensure},
    optimizer::require_amount,
    parameters::{Factors, Parameters, Role},
};

/// The elements of a half type in 16 bytes, which cuDNN and cuBLASLt want tensors aligned to.
const ALIGNMENT: usize = 8;

/// Where each trained parameter lies in the vector. The optimiser's vectors are laid out alike.
#[derive(Clone, Debug)]
pub(crate) struct Flat {
    pub(crate) slots: Vec<Slot>,
    pub(crate) len: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub(crate) name: String,
    pub(crate) desc: TensorDesc,
    pub(crate) range: Range<usize>,
    pub(crate) factors: Factors,
}

/// A filter lies as the tensor cores read it, so that neither it nor its gradient is transposed.
pub(crate) fn layout_of(dims: &[usize]) -> Layout {
    if dims.len() >= 4 { Layout::ChannelsLast } else { Layout::ChannelsFirst }
}

impl Flat {
    pub(crate) fn new(parameters: &Parameters) -> Result<Self> {
        let mut trained = Vec::new();
        for (name, array) in parameters.with_role(Role::Trained) {
            trained.push((name, TensorDesc::new(array.dims(), layout_of(array.dims()))?));
        }
        // The odder a size, the later it comes, so that the rest are aligned with no gaps. Vectors
        // are apart from weights, since they often have another type in the forward pass.
        let alignment = |desc: &TensorDesc| (desc.len() | ALIGNMENT).trailing_zeros();
        trained.sort_by_key(|(_, desc)| (Reverse(alignment(desc)), desc.dims().len() < 2));
        let mut flat = Self { slots: Vec::new(), len: 0 };
        for (name, desc) in trained {
            let range = flat.len..flat.len + desc.len();
            flat.len = range.end;
            let factors = parameters.factors(name);
            for factor in [factors.learning_rate, factors.weight_decay] {
                require_amount(&format!("factor for {name:?},"), factor)?;
            }
            flat.slots.push(Slot { name: name.into(), desc, range, factors });
        }
        ensure!(flat.len > 0, "there is nothing to train\n  fix: add a parameter, or freeze fewer");
        Ok(flat)
    }

    /// `arrays` has each parameter, under `prefix` and its name.
    pub(crate) fn join(
        &self,
        arrays: &BTreeMap<String, AnyArray>,
        prefix: &str,
    ) -> Result<AnyArray> {
        let mut values = Vec::<f32>::with_capacity(self.len);
        for Slot { name, desc, .. } in &self.slots {
            values.extend(arrays[&format!("{prefix}{name}")].to_vec::<f32>(desc.layout()));
        }
        Ok(AnyArray::from_vec([self.len], values)?)
    }

    /// Undoes [`join`](Self::join).
    pub(crate) fn split(&self, vector: &AnyArray, prefix: &str) -> Result<Vec<(String, AnyArray)>> {
        let values = vector.values::<f32>()?;
        let part = |Slot { name, desc, range, .. }: &Slot| {
            let array = AnyArray::new(desc.dims(), desc.layout(), &values[range.clone()])?;
            Ok((format!("{prefix}{name}"), array))
        };
        self.slots.iter().map(part).collect()
    }
}
