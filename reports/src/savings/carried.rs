//! What earlier promotions go on saving while later experiments take the route's jobs.
//!
//! A later test measures its candidate against the earlier winner. Each of its jobs would
//! otherwise have run on the earlier control, so that saving is added to every one, as an estimate.

use std::ops::Range;

use holdgate_ledger::Micros;
use holdgate_registry::{Cause, Experiment, Lineage, Stage, covers_agents_of};

use super::{Measured, Read, Sources};

impl Sources<'_> {
    /// The promotion that put `later`'s control in place.
    fn promotion_before(&self, later: &Experiment) -> Option<&Experiment> {
        let revisions =
            self.registry.routes.get(&later.plan.route)?.revisions().map(|it| &it.revision);
        // An experiment's first revision is its start, or for a shadow test its promotion. So what
        // comes before that is older than `later`, and a chain of promotions always ends.
        let earlier = revisions.take_while(|it| it.experiment.as_ref() != Some(&later.plan.name));
        let agent = later.plan.agents.iter().flatten().next();
        let origin = Lineage::of(earlier, agent.map(String::as_str)).origin()?;
        let promoted = origin.experiment.as_ref().filter(|_| origin.cause == Cause::Promotion)?;
        self.registry.experiments.get(promoted)
    }

    /// A period for each promotion that `later` builds on, nearest first.
    pub(super) fn carried_into(
        &self,
        later: &Experiment,
        times: &Range<Micros>,
    ) -> Read<Vec<Measured>> {
        let mut earlier = self.promotion_before(later);
        let (mut jobs, mut control_jobs, mut began) = (0, 0, None::<(Micros, Micros)>);
        for phase in later.phases.iter().filter(|_| earlier.is_some()) {
            let period = self.snapshot.period(phase.trial, times)?;
            let jobs_in = |place| period.arms.get(&place).map_or(0, |sums| sums.jobs);
            let working =
                later.arms().filter(|arm| arm.place == 0 || !later.failed_in_test(arm.name));
            jobs += working.map(|arm| jobs_in(arm.place)).sum::<u64>();
            control_jobs += jobs_in(0);
            let all = began.into_iter().chain(period.jobs_began);
            began = all.reduce(|sum, more| (sum.0.min(more.0), sum.1.max(more.1)));
        }
        let mut carried = Vec::new();
        while let Some((promotion, began)) = earlier.zip(began)
            && let Some(arm) = promotion.promoted()
        {
            let (per_job, label) = self.projected_per_job(promotion, arm)?;
            // What it saves on agents that it was never tested on is unknown.
            let per_job = per_job.filter(|_| covers_agents_of(&promotion.plan, &later.plan));
            let saved = per_job.map(|per_job| (per_job.times(jobs), label));
            let measured = Measured::new((promotion, arm), Stage::Carried, began, jobs, saved);
            carried.push(Measured { new_jobs: std::mem::take(&mut control_jobs), ..measured });
            earlier = self.promotion_before(promotion);
        }
        Ok(carried)
    }
}
