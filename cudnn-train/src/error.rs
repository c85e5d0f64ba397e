//! What can go wrong.

use std::{fmt, path::PathBuf};

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a network's function may fail with.
pub(crate) type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// A failure, with its cause and, where there is one, the fix.
///
/// `Debug` prints the same text as `Display`, so that `?` in `main` is readable.
#[non_exhaustive]
pub enum Error {
    /// From [`cudnn_safe`], or from the network's function while it was traced.
    Cudnn(cudnn_safe::Error),
    /// A name, a shape or a setting is wrong.
    InvalidArgument(String),
    /// The processes of a job did not all find each other.
    Rendezvous(String),
    /// A checkpoint is damaged, newer than this crate, or of another run.
    #[non_exhaustive]
    Checkpoint {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
}

impl Error {
    /// The error of [`cudnn_safe`] is unwrapped, so that it keeps its kind through a trace.
    pub(crate) fn for_trace(error: AnyError) -> AnyError {
        match error.downcast_ref() {
            Some(Self::Cudnn(inner)) => inner.clone().into(),
            _ => error,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cudnn(error) => fmt::Display::fmt(error, f),
            Self::InvalidArgument(message) | Self::Rendezvous(message) => f.write_str(message),
            Self::Checkpoint { path, reason } => {
                write!(f, "cannot resume from {}: {reason}", path.display())
            }
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<cudnn_safe::Error> for Error {
    fn from(error: cudnn_safe::Error) -> Self {
        Self::Cudnn(error)
    }
}

/// An [`Error::InvalidArgument`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::InvalidArgument(format!($($message)*)) };
}

/// Returns [`invalid!`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::error::invalid!($($message)*)),
        }
    };
}

pub(crate) use {ensure, invalid};
