//! The ports that rules name, as the operations' documentation gives them.

use crate::ir::Port;

pub(in crate::compile) const A: Port = Port("a");
pub(in crate::compile) const B: Port = Port("b");
pub(in crate::compile) const W: Port = Port("w");
pub(in crate::compile) const BIAS: Port = Port("bias");
pub(in crate::compile) const RESIDUAL: Port = Port("residual");
pub(in crate::compile) const SCALE: Port = Port("scale");
pub(in crate::compile) const SHIFT: Port = Port("shift");
pub(in crate::compile) const CONDITION: Port = Port("condition");
pub(in crate::compile) const MEAN: Port = Port("mean");
pub(in crate::compile) const VARIANCE: Port = Port("variance");
pub(in crate::compile) const RUNNING_MEAN: Port = Port("running_mean");
pub(in crate::compile) const RUNNING_VARIANCE: Port = Port("running_variance");
