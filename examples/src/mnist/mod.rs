//! A small convolutional network that learns MNIST's digits.

#![forbid(unsafe_code)]

mod data;
mod network;

pub use self::{
    data::{CLASSES, Digits, SIDE},
    network::{BATCH, RATE, trainer},
};
