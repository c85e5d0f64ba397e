//! The pages whose Rust blocks are compiled here. cudnn-candle includes its own page.

#[doc = include_str!("../../README.md")]
struct Readme;

#[doc = include_str!("../../README.ja.md")]
struct JapaneseReadme;

#[doc = include_str!("../../docs/kernels.md")]
struct Kernels;

#[doc = include_str!("../../docs/models.md")]
struct Models;

#[doc = include_str!("../../docs/operations.md")]
struct Operations;

#[doc = include_str!("../../docs/search-order.md")]
struct SearchOrder;

#[doc = include_str!("../../docs/serving.md")]
struct Serving;

#[doc = include_str!("../../docs/setup.md")]
struct Setup;

#[doc = include_str!("../../docs/training.md")]
struct Training;

#[doc = include_str!("../../docs/transfers.md")]
struct Transfers;
