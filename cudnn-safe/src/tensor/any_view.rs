//! Views whose element type is known only at run time.

use std::{fmt, sync::Arc};

use super::{AnyTensor, TensorView, TensorViewMut};
use crate::{backend::TensorRef, shape::Storable};

/// A [`TensorView`] of any type, as [`Net::run_into`](crate::Net::run_into) and
/// [`Model::run_views`](crate::Model::run_views) read it.
pub struct AnyTensorView<'a>(TensorView<'a, ()>);

/// A [`TensorViewMut`] of any type, as [`Net::run_into`](crate::Net::run_into) writes it.
pub struct AnyTensorViewMut<'a>(TensorViewMut<'a, ()>);

macro_rules! erased {
    ($($any:ident: $typed:ident),*) => {$(
        impl<'a, T: Storable> From<$typed<'a, T>> for $any<'a> {
            fn from(view: $typed<'a, T>) -> Self {
                Self(view.erase())
            }
        }

        impl $any<'_> {
            /// The same memory, which must not outlive this view, nor reach a user.
            pub(crate) fn share(&self) -> AnyTensor {
                AnyTensor(Arc::new(TensorRef::memory(&self.0).share()))
            }
        }

        impl fmt::Debug for $any<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}
erased!(AnyTensorView: TensorView, AnyTensorViewMut: TensorViewMut);
