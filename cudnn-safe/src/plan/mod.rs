//! Plans: from a problem to the program that runs it.
//!
//! An operation lists its recipes, [`search`] pairs them with cuDNN's engines, [`tune`] times the
//! pairs, and the [`Planner`] keeps the choice in memory and, if it was costly, in [`stored`].

mod errata;
mod planner;
mod reject;
mod search;
mod stored;
#[cfg(feature = "testing")]
mod trial;
mod tune;

pub(crate) use self::planner::{Planner, Request};
#[cfg(feature = "testing")]
pub(crate) use self::trial::Trial;
#[cfg(test)]
pub(crate) use self::tune::noise;
