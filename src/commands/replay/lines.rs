//! The file's requests, and what they are likely to cost.

use std::collections::HashSet;
use std::path::Path;

use anyhow::anyhow;
use holdgate_config::Mirror;
use holdgate_holdout::plan::digest;
use holdgate_import::requests;
use holdgate_ledger::Cost;
use holdgate_pricing::{Usage, Usd};
use holdgate_protocol::Api;
use holdgate_shadow::{Line, likely_cost};

use crate::Failure;

const BYTES_PER_TOKEN: u64 = 4;

pub(super) struct Lines(Vec<Line>);

impl Lines {
    /// Reads the whole file, so that a bad line is named before anything is sent. A body that suits
    /// two APIs goes to the `stated` one, to that of the other lines, or else to the `usual` one.
    pub(super) fn read(path: &Path, stated: Option<Api>, usual: Api) -> Result<Self, Failure> {
        let shown = path.display();
        let text = holdgate_import::text::read(path)
            .map_err(|error| Failure::input(anyhow!("cannot read {shown}: {error}")))?;
        let requests = requests::read(&text)
            .map_err(|error| Failure::input(anyhow!("{shown}: {error}; nothing was sent")))?;
        let apis = requests.iter().filter_map(|it| it.api).filter(|api| *api != Api::Responses);
        let apis: HashSet<_> = apis.collect();
        let of_the_others = apis.iter().next().copied().filter(|_| apis.len() == 1);
        let default = stated.or(of_the_others).unwrap_or(usual);
        let lines = requests.into_iter();
        let lines = lines
            .map(|it| Line::new(&it.id, it.api.unwrap_or(default), it.body.into(), it.expected));
        Ok(Self(lines.collect()))
    }

    pub(super) fn count(&self) -> u64 {
        self.0.len() as u64
    }

    pub(super) fn first_without_expected(&self) -> Option<&str> {
        self.0.iter().find(|line| line.expected.is_none()).map(|line| line.task.as_str())
    }

    /// Stands where a server's test has its route, so that a plan is bound to these very requests.
    pub(super) fn name(&self) -> String {
        let of_line = |line: &Line| {
            let (body, expected) = (digest(&line.body), line.expected.as_ref().map(digest));
            digest(serde_json::json!([line.task, line.api, body, expected]).to_string())
        };
        let mut digests: Vec<_> = self.0.iter().map(of_line).collect();
        digests.sort();
        format!("requests {}", digest(digests.concat()))
    }

    /// The lines that the plan draws, in its seeded order.
    pub(super) fn drawn(self, mirror: &Mirror) -> Vec<Line> {
        let (mut lines, order) = (self.0, mirror.plan.pair_assigner());
        lines.retain(|line| mirror.draws(&line.task));
        lines.sort_by_cached_key(|line| order.draw(line.task.as_bytes()));
        lines
    }
}

/// What a line costs in all arms at list prices, if each reply has `output` tokens and differs.
pub(super) fn cost_of(mirror: &Mirror, line: &Line, output: u64) -> Usd {
    let usage =
        Usage { input: line.body.len() as u64 / BYTES_PER_TOKEN, output, ..Usage::default() };
    let now = holdgate_ledger::timestamp(holdgate_ledger::now());
    let price = mirror.settings.price(&mirror.control.target.model, None, now);
    Cost::of(&usage, price).for_limits() + likely_cost(mirror, &usage)
}
