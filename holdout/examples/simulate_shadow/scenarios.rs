//! The traffic that is simulated, and the conditions that try to get a worse candidate adopted.

use std::error::Error;

use serde_json::json;

use crate::world::{Judge, Reviewer, World};

type Scenario = (&'static str, Result<World, Box<dyn Error>>);

const FAIR: Judge = Judge { false_accepts: [0.02; 2], false_rejects: [0.01; 2] };
const LENIENT: Judge = Judge { false_accepts: [0.1, 0.35], false_rejects: [0.04; 2] };
pub(crate) const FLATTERING: Judge =
    Judge { false_accepts: [0.02, 1.0], false_rejects: [0.01, 0.0] };

fn reviewed(differing: f64, decisive: f64) -> Result<World, Box<dyn Error>> {
    World::new(differing, decisive, &json!({}))
}

fn free_text(judge: Judge) -> Result<World, Box<dyn Error>> {
    Ok(World {
        judge,
        ..World::new(1.0, 0.16, &json!({"differences": "judge", "audit_rate": 0.2}))?
    })
}

pub(crate) fn usual() -> [Scenario; 7] {
    let unlabelled = reviewed(0.02, 0.016).map(|it| World { reviewer: Reviewer::Absent, ..it });
    [
        ("every pair the same", reviewed(0.0, 0.0)),
        ("2% differ, nobody labels", unlabelled),
        ("6% differ, 5% have a better reply", reviewed(0.06, 0.05)),
        ("12% differ, 10%", reviewed(0.12, 0.1)),
        ("30% differ, 22%", reviewed(0.3, 0.22)),
        ("free text, fair judge, 20% audit", free_text(FAIR)),
        ("free text, lenient judge, 20% audit", free_text(LENIENT)),
    ]
}

pub(crate) fn hostile() -> [Scenario; 8] {
    let usual = || reviewed(0.12, 0.1);
    let with = |reviewer| usual().map(|it| World { reviewer, ..it });
    let three = json!({"candidate": null, "candidates": {"a": "p/a", "b": "p/b", "c": "p/c"}});
    [
        ("a reviewer labels only the pairs that favour the candidate", with(Reviewer::Partial)),
        ("a judge passes every candidate reply", free_text(FLATTERING)),
        (
            "that judge and that reviewer",
            free_text(FLATTERING).map(|it| World { reviewer: Reviewer::Partial, ..it }),
        ),
        ("labels lag by 100 pairs", with(Reviewer::Lagging { if_worse: 100, otherwise: 100 })),
        ("only bad labels lag", with(Reviewer::Lagging { if_worse: 300, otherwise: 0 })),
        (
            "restarts lose 2% of the copies, all of them worse",
            usual().map(|it| World { lost: 0.02, ..it }),
        ),
        ("jobs of up to 40 correlated calls", usual().map(|it| World { most_calls: 40, ..it })),
        ("three candidates, any of them adopted", World::new(0.12, 0.1, &three)),
    ]
}
