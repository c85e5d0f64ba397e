//! The passes from [`Net`] to [`Net`], one to a file.
//!
//! # Canonical forms
//!
//! The passes that simplify, recognise and fold leave these forms for the later ones. A pass can be
//! switched off, so a later one may rely on them for speed but not for its results.
//!
//! | what | form |
//! |---|---|
//! | a sum of two tensors | `Binary::Add`. `net::Add` remains only with a factor other than 1. |
//! | a constant operand of a `Binary` that commutes | on the right, as `b` |
//! | a float times one number | `Scale` |
//! | a square | `Binary::Mul` of a value and itself |
//! | a float held between numbers | `Relu` or `ClippedRelu` if it is one, and else `Clamp` |
//! | an `Expand` and an elementwise operation | the `Expand` comes last, if it is still needed |
//! | a mean over all of two or three spatial dimensions | `Pool::global_average`, then any `Reshape` |
//! | a product with a constant matrix | `Linear` |
//! | constant factors and terms for each channel | in the weights and the bias of the `Conv`, `Linear` or norm before them |
//! | any other batch norm of constants | `Mul` and `Add` in the wide type, between `Convert`s for a half type |
//! | an attention | `sequence_major`, with at most a causal mask or a bias |

mod activations;
mod attention;
mod batch_norm;
mod common_subexpressions;
mod fold_constants;
mod fold_scales;
mod fuse_batch_norms;
mod fuse_elementwise;
mod fuse_epilogues;
mod fuse_norm_sums;
mod fuse_prologues;
mod fuse_reductions;
mod join_slices;
mod layouts;
mod linear;
mod merge_products;
mod nest_concats;
mod norms;
mod pad_channels;
mod pool_first;
mod simplify;
mod small_products;
mod softmax;
mod widening;

use crate::{error::Result, ir::Net};

type Pass = fn(&Net) -> Result<Net>;

/// In the order in which they run.
pub(super) const PASSES: &[(&str, Pass)] = &[
    // Simplify, and recognise what is spelled out.
    ("fold_constants", fold_constants::run),
    ("simplify", simplify::run),
    ("linear", linear::run),
    ("fold_constants", fold_constants::run),
    ("common_subexpressions", common_subexpressions::run),
    ("join_slices", join_slices::run),
    ("activations", activations::run),
    ("softmax", softmax::run),
    // A norm's weights may lie within its casts, or after them.
    ("norms", norms::run),
    ("widening", widening::run),
    ("norms", norms::run),
    ("attention", attention::run),
    // Move work into the weights, and into the operations beside it.
    ("batch_norm", batch_norm::run),
    ("fold_scales", fold_scales::run),
    ("fold_constants", fold_constants::run),
    ("simplify", simplify::run),
    ("common_subexpressions", common_subexpressions::run),
    ("pool_first", pool_first::run),
    ("fuse_epilogues", fuse_epilogues::run),
    ("merge_products", merge_products::run),
    ("pad_channels", pad_channels::run),
    ("fold_constants", fold_constants::run),
    // Choose layouts.
    ("nest_concats", nest_concats::run),
    ("layouts", layouts::run),
    // Fuse the elementwise work that is left.
    ("fuse_batch_norms", fuse_batch_norms::run),
    ("fuse_epilogues", fuse_epilogues::run),
    ("small_products", small_products::run),
    ("fuse_elementwise", fuse_elementwise::run),
    ("fuse_reductions", fuse_reductions::run),
    ("fuse_prologues", fuse_prologues::run),
    ("fuse_norm_sums", fuse_norm_sums::run),
    ("fold_constants", fold_constants::run),
];
