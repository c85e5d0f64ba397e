//! An image classifier behind HTTP, which gathers requests into batches.
//!
//! A request is admitted and decoded in `http`, waits in `queue`, and runs in `classifier`. Only the
//! last needs a GPU.

mod classifier;
mod decode;
mod http;
mod queue;

pub use self::classifier::Classifier;
pub use self::http::{Limits, Server};
pub use self::queue::{Batches, Queue, queue};
