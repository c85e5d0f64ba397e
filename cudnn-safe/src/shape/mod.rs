//! Dimensions, strides, layouts and element types: plain data that validates itself.

mod data_type;
mod desc;
#[cfg(feature = "full")]
mod dim;
mod element;
mod layout;
mod view;
mod window;

#[cfg(feature = "full")]
pub use self::dim::Dim;
#[cfg(feature = "full")]
pub(crate) use self::dim::NamedSizes;
pub use self::{
    data_type::DataType,
    desc::TensorDesc,
    element::{Element, Index, Storable},
    layout::Layout,
    window::Spatial,
};
pub(crate) use self::{
    desc::{MAX_RANK, TensorType},
    element::{Number, convert, with_storable},
    view::Part,
    window::{Axis, Sliding},
};
