//! How one agent's calls on a route came to their target, and which targets were rolled back.

use holdgate_holdout::Target;

use crate::decision::{Cause, Revision};

#[derive(Default)]
#[non_exhaustive]
pub struct Lineage<'a> {
    /// Each target that no rollback has undone, with the revision that set it, oldest first.
    standing: Vec<(&'a Target, &'a Revision)>,
    /// Each target that a rollback has undone and nothing has set since, with that rollback.
    undone: Vec<(&'a Target, &'a Revision)>,
}

impl<'a> Lineage<'a> {
    /// Traces `agent` through `revisions`, which are oldest first. `None` stands for the agents
    /// that no promotion has moved.
    pub fn of(revisions: impl Iterator<Item = &'a Revision>, agent: Option<&str>) -> Self {
        let mut lineage = Self::default();
        for revision in revisions {
            let target = revision.target_of(agent);
            lineage.undone.retain(|(undone, _)| *undone != target);
            match lineage.standing.iter().rposition(|(earlier, _)| *earlier == target) {
                Some(place) if revision.cause == Cause::Rollback => {
                    let undone = lineage.standing.drain(place + 1..);
                    lineage.undone.extend(undone.map(|(target, _)| (target, revision)));
                }
                Some(place) if place + 1 == lineage.standing.len() => {}
                _ => lineage.standing.push((target, revision)),
            }
        }
        lineage
    }

    /// The revision that set the present target. A rollback only returns to one.
    pub fn origin(&self) -> Option<&'a Revision> {
        self.standing.last().map(|(_, revision)| *revision)
    }

    pub fn rollback_of(&self, target: &Target) -> Option<&'a Revision> {
        self.undone.iter().rfind(|(undone, _)| *undone == target).map(|(_, rollback)| *rollback)
    }
}
