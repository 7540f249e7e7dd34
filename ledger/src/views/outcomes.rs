//! The outcomes that one job has been given, by people, systems and judges.

use compact_str::CompactString;
use holdgate_economics::Reported;
use holdgate_holdout::plan::{OutcomeSource, Plan};

use crate::{Event, LabelChange, LabelState, Outcome, Source};

#[derive(Clone, Debug)]
pub(super) struct Outcomes {
    pub(super) first_position: u64,
    /// The latest outcome from each source that has posted any.
    posted: Vec<Outcome>,
    /// The latest outcome from each built-in judge, by the judge's name.
    graded: Vec<(CompactString, Outcome)>,
    pub(super) label: LabelState,
}

impl Outcomes {
    pub(super) fn new(first_position: u64) -> Self {
        let (posted, graded) = (Vec::with_capacity(1), Vec::new());
        Self { first_position, posted, graded, label: LabelState::default() }
    }

    /// Applies `event`, and returns whether an outcome changed.
    pub(super) fn apply(&mut self, event: &Event) -> bool {
        match event {
            Event::Outcome(outcome) => self.add_posted(outcome),
            Event::Graded(grading) => {
                grading.outcome().is_some_and(|outcome| self.add_graded(&grading.judge, outcome))
            }
            Event::Labelled(labelling) if self.label.apply(labelling) => {
                self.posted.retain(|earlier| earlier.source != Source::Human);
                if let LabelChange::Give { outcome, .. } = &labelling.change {
                    self.posted.push(Outcome { source: Source::Human, ..Outcome::clone(outcome) });
                }
                true
            }
            Event::Call(_)
            | Event::Capped(_)
            | Event::Repriced(_)
            | Event::TrialOpened(_)
            | Event::TrialClosed(_)
            | Event::Decision(_)
            | Event::Stopped(_)
            | Event::Enrolled(_)
            | Event::Withdrawn(_)
            | Event::Gap(_)
            | Event::Shortened(_)
            | Event::Moved(_)
            | Event::RolledUp(_)
            | Event::Labelled(_)
            | Event::ErrorCode(_)
            | Event::Mirrored(_)
            | Event::Refused(_) => false,
        }
    }

    fn add_posted(&mut self, outcome: &Outcome) -> bool {
        match self.posted.iter_mut().find(|earlier| earlier.source == outcome.source) {
            Some(earlier) if earlier.at > outcome.at => return false,
            Some(earlier) => earlier.clone_from(outcome),
            None => self.posted.push(outcome.clone()),
        }
        if outcome.source != Source::Judge {
            self.label.note(outcome);
        }
        true
    }

    fn add_graded(&mut self, judge: &CompactString, outcome: Outcome) -> bool {
        match self.graded.iter_mut().find(|(name, _)| name == judge) {
            Some((_, earlier)) if earlier.at > outcome.at => return false,
            Some((_, earlier)) => *earlier = outcome,
            None => self.graded.push((judge.clone(), outcome)),
        }
        true
    }

    fn posted_by(&self, source: Source) -> Option<&Outcome> {
        self.posted.iter().find(|outcome| outcome.source == source)
    }

    /// The latest outcome from `source`. All judges count as one source.
    pub(super) fn latest_from(&self, source: Source) -> Option<&Outcome> {
        let graded = self.graded.iter().map(|(_, outcome)| outcome);
        let all = self.posted.iter().chain(graded);
        all.filter(|outcome| outcome.source == source).max_by_key(|outcome| outcome.at)
    }

    /// The latest outcome of each source, in the order in which the sources first posted.
    pub(super) fn latest(&self) -> Vec<Outcome> {
        let only_graded = self.posted_by(Source::Judge).is_none().then_some(Source::Judge);
        let sources = self.posted.iter().map(|outcome| outcome.source).chain(only_graded);
        sources.filter_map(|source| self.latest_from(source).cloned()).collect()
    }

    /// A person's outcome, then a system's.
    pub(super) fn reported(&self) -> impl Iterator<Item = &Outcome> {
        [Source::Human, Source::System].into_iter().filter_map(|it| self.posted_by(it))
    }

    /// The outcome that `plan` counts. Another route's judge grades by another rubric.
    pub(super) fn counted_by(&self, plan: &Plan) -> Option<&Outcome> {
        let posted = self.posted_by(Source::Judge);
        match (plan.outcome_source, &plan.judged_by) {
            (OutcomeSource::Reported, _) => self.reported().next(),
            (OutcomeSource::Judge, None) => posted,
            (OutcomeSource::Judge, Some(judge)) => {
                let own = self.graded.iter().find(|(name, _)| *name == judge.name);
                // Format 1 stored a built-in judge's labels as posted ones, with no name.
                let unnamed = posted.filter(|_| plan.follows_first_method());
                unnamed.into_iter().chain(own.map(|(_, it)| it)).max_by_key(|it| it.at)
            }
        }
    }

    /// The outcome that counts, with the system's details where a person left them out.
    pub(super) fn merged(&self) -> Option<Reported> {
        let minutes = self.reported().find_map(|it| it.human_minutes).unwrap_or(0.0);
        Some(Reported {
            score: self.reported().next()?.score,
            error_flagged: self.reported().find_map(|it| it.error_flagged),
            confirmed: self.reported().find_map(|it| it.confirmed),
            value: self.reported().find_map(|it| it.value),
            human_microminutes: (minutes * 1e6).round() as u64,
            losses: self.reported().find_map(|it| it.remediation).unwrap_or_default()
                + self.reported().find_map(|it| it.incident).unwrap_or_default(),
        })
    }
}
