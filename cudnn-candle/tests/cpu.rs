//! The layers on candle's CPU device.

mod cases;

use cases::tests_on;

tests_on!(candle_core::Device::Cpu, 30 cases);
