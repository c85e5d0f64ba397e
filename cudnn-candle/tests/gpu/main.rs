//! Tests that need a GPU. They fail, and do not skip, where there is none.

#[path = "../cases/mod.rs"]
mod cases;
mod fixture;
mod threads;

use cases::tests_on;

tests_on!(fixture::shared(), 2 cases);
