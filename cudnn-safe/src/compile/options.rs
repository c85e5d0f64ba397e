//! The settings of the compiler.

use std::collections::BTreeSet;

/// How a [`Net`](crate::Net) is compiled. The handle's [`Options`](crate::Options) still choose the
/// engine for each step. A pooling, an activation or a small convolution that has been fused into a
/// kernel of this crate's stays there, even with [`require_cudnn`](crate::Options::require_cudnn).
///
/// A [`Dropout`](crate::Dropout) draws its mask in the order of memory. Compiling may change a
/// layout, and so which elements a given seed drops.
///
/// # NaN and infinity
///
/// Compiling moves an activation into the [`Conv`](crate::Conv) or the [`Linear`](crate::Linear)
/// before it, where the fastest engines turn NaN into zero.
/// [`Options::propagate_nan`](crate::Options::propagate_nan) keeps it. Otherwise NaN stays NaN, but
/// a sum that is infinite may become NaN, and a half type that overflowed between two fused steps
/// may no longer do so.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[must_use]
pub struct CompileOptions {
    pub(super) skipped: BTreeSet<String>,
    pub(super) is_lazy: bool,
}

impl CompileOptions {
    /// Every pass runs, and kernels are [compiled ahead](Self::compile_ahead).
    pub fn new() -> Self {
        Self::default()
    }

    /// Switches off one of the [passes](Self::passes), to find which of them changes a result.
    /// Compiling fails if there is none of this name.
    pub fn skip(mut self, pass: &str) -> Self {
        self.skipped.insert(pass.into());
        self
    }

    /// Whether a model whose shapes can change compiles, with its first shapes, the kernels that
    /// other sizes would need. That takes some seconds once, and the plan cache then keeps them.
    /// The model's net is built for a few made-up shapes to find them.
    ///
    /// It is on by default. Turn it off for a model that will only meet one or two shapes.
    pub fn compile_ahead(self, ahead: bool) -> Self {
        Self { is_lazy: !ahead, ..self }
    }

    pub(super) fn runs(&self, pass: &str) -> bool {
        !self.skipped.contains(pass)
    }
}
