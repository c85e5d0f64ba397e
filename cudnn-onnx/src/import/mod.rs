//! From a checked graph and its inputs' shapes to a net.

mod shapes;
mod survey;
mod walk;
mod weights;

pub(crate) use self::weights::weights;
pub(crate) use self::{
    shapes::{could_be_a_setting, from_named_sizes, from_shapes, require_fit},
    survey::{Survey, shape_deciding},
    walk::{Request, import},
};
