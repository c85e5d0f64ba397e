//! A choice as an entry of the disk cache.
//!
//! The payload is three fields, of which the first two end in a newline: the recipe, the engine
//! with its knobs, and any code that cuDNN compiled. The recipe is spelt out in full, so that code
//! is never run on tensors of other shapes than it was compiled for.

use std::{str, sync::Arc};

use super::search::{Candidate, Choice, Search};
use crate::backend::{Program, Recipe};

pub(super) fn restore(search: &mut Search) -> Option<Arc<Program>> {
    if search.recipes.iter().all(|recipe| recipe.computation().is_none())
        && !search.problem.is_tuned()
    {
        return None;
    }
    let payload = search.disk.read(&key(search))?;
    let mut fields = payload.splitn(3, |&byte| byte == b'\n');
    let (spelling, engine, compiled) = (fields.next()?, fields.next()?, fields.next()?);
    let recipe = search.recipes.iter().find(|recipe| spell(recipe).as_bytes() == spelling)?;
    let engine = match recipe.computation() {
        Some(computation) => {
            let id = str::from_utf8(engine).ok()?.parse().ok()?;
            let engine = search.queue.describe(computation).and_then(|graph| graph.engine(&id));
            // Its fault may have become known since it was stored.
            Some(search.note(engine).filter(|engine| search.allows(computation, engine))?)
        }
        None => None,
    };
    let choice = search
        .take(Candidate { recipe, engine }, Some(compiled).filter(|code| !code.is_empty()))?;
    log::debug!("{} is in the plan cache", search.problem);
    Some(choice.program)
}

/// Stores a choice that was `tuned` or compiled. Any other is found again faster than a file is read.
pub(super) fn save(search: &Search, Choice { recipe, program }: &Choice, tuned: bool) {
    let compiled = program.compiled_engine();
    if tuned || compiled.is_some() {
        let engine = program.engine_id().map(ToString::to_string).unwrap_or_default();
        let mut payload = format!("{}\n{engine}\n", spell(recipe)).into_bytes();
        payload.extend(compiled.unwrap_or_default());
        search.disk.write(&key(search), &payload);
    }
}

fn key(search: &Search) -> String {
    let (version, machine) = (env!("CARGO_PKG_VERSION"), search.queue.device().identity());
    format!("plan of cudnn-safe {version} for {machine}\n{:?}", search.problem)
}

fn spell(recipe: &Recipe) -> String {
    format!("{recipe:?}")
}
