//! cudnn-safe on candle's CUDA tensors.

mod handle;
mod operand;
#[expect(unsafe_code, reason = "an output is not zeroed before it is written")]
mod run;

pub use self::handle::set_options;
pub(crate) use self::{
    handle::handle,
    run::{run_model, run_net},
};
