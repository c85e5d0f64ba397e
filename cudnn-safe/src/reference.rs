//! Every operation on the CPU, in `f64`, for checking the GPU's results.
//!
//! [`run`] takes any operation, and a convolutional network's layers also have functions of their
//! own. All take the same descriptions as the GPU's calls, and refuse the same shapes. They are
//! written to be plainly right rather than fast, and nothing ever falls back on them.
//!
//! ```
//! use cudnn_safe::reference::{self, Array};
//! use cudnn_safe::{Conv, Layout};
//!
//! let x = Array::new([1, 1, 4], Layout::ChannelsFirst, &[1.0, 2.0, 4.0, 8.0])?;
//! let w = Array::new([1, 1, 2], Layout::ChannelsFirst, &[-1.0, 1.0])?;
//! let y = reference::conv(Conv::new(), &x, &w, None, None)?;
//! assert_eq!(y.values(), [1.0, 2.0, 4.0]);
//! # Ok::<(), cudnn_safe::Error>(())
//! ```
//!
//! To check a tensor, [download](Array::download) it and measure its [error](Array::error).

#[cfg(feature = "full")]
pub use crate::ir::run;
pub use crate::{
    ir::Array,
    ops::{
        activation::reference::{activation, activation_backward},
        add::add,
        batch_norm::reference::{
            NormWeights, batch_norm, batch_norm_backward, batch_norm_fold, batch_norm_train,
        },
        conv::reference::{conv, conv_backward_bias, conv_backward_data, conv_backward_filter},
        dropout::reference::dropout,
        pool::reference::{pool, pool_backward},
        scale::scale,
        softmax::reference::{softmax, softmax_backward},
    },
};
