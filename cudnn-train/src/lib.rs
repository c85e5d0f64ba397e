//! Training on [`cudnn_safe`]: parameters, optimisers, mixed precision and checkpoints.
//!
//! A network is a function of a [`Forward`] that makes ordinary calls. A [`Trainer`] compiles it,
//! its backward pass and the [`Optimizer`]'s update into one CUDA graph.
//!
//! ```no_run
//! use cudnn_safe::{CrossEntropy, Cudnn, Layout::ChannelsFirst, Linear, dims};
//! use cudnn_train::{Optimizer, Parameters, Trainer};
//!
//! let gpu = Cudnn::new(0)?;
//! let mut parameters = Parameters::new(0);
//! parameters.add_layer("fc", [2, 3])?;
//! let mut trainer = Trainer::new(&gpu, &parameters, Optimizer::adam(1e-3), |forward| {
//!     let x = forward.input::<f32>("x", dims!["batch", 3], ChannelsFirst)?;
//!     let labels = forward.input::<i32>("labels", dims!["batch"], ChannelsFirst)?;
//!     let (w, bias) = (forward.parameter("fc.weight")?, forward.parameter("fc.bias")?);
//!     let logits = Linear::new().bias(bias).forward(&gpu, &x, w)?;
//!     Ok(forward.minimize(CrossEntropy::new().forward(&gpu, &logits, &labels)?)?)
//! })?;
//!
//! let x = gpu.upload([1, 3], ChannelsFirst, &[0.5_f32, -1.0, 2.0])?;
//! let labels = gpu.upload([1], ChannelsFirst, &[1])?;
//! let outputs = trainer.step([("x", x.as_any()), ("labels", labels.as_any())])?;
//! println!("{:?}", gpu.download(outputs["loss"].downcast_ref::<f32>()?)?);
//! trainer.save("checkpoint.safetensors")?;
//! # Ok::<(), cudnn_train::Error>(())
//! ```
#![forbid(unsafe_code)]

mod checkpoint;
mod error;
mod flat;
mod forward;
mod init;
mod optimizer;
mod parameters;
mod state;
mod step;
mod trainer;
mod update;
#[cfg(feature = "nccl")]
mod world;

pub use cudnn_safe;

#[cfg(feature = "nccl")]
pub use self::world::World;
pub use self::{
    error::{Error, Result},
    forward::Forward,
    init::Init,
    optimizer::Optimizer,
    parameters::Parameters,
    trainer::Trainer,
};
