//! A judge's error, from people's labels on a random sample of the jobs that it judged.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::label_error::{Z, standard_error};

/// Jobs that were sampled at one rate. Arrays are indexed by whether the label is a pass.
#[derive(Clone, Copy, Debug, Default)]
struct Stratum {
    judged: [u64; 2],
    /// Audited jobs, by the judge's label and then the person's.
    audited: [[u64; 2]; 2],
    /// Jobs that were drawn and are not yet labelled.
    waiting: [u64; 2],
}

#[derive(Clone, Debug, Default)]
pub struct Audit {
    strata: Vec<Stratum>,
    /// Every job with both labels, drawn or not.
    labelled: [[u64; 2]; 2],
}

/// A value with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Estimate {
    pub value: f64,
    pub lower: f64,
    pub upper: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Leaning {
    /// The judge passes more failures than it fails successes.
    Lenient,
    Harsh,
    /// The interval of the judge's net bias contains 0.
    Unclear,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JudgeError {
    pub judged_jobs: u64,
    /// Drawn jobs that a person has labelled.
    pub audited: u64,
    /// Drawn jobs that nobody has labelled. The intervals allow for either label on each.
    pub waiting: u64,
    /// People's labels outside the sample, which the correction leaves out.
    pub volunteered: u64,
    pub judged_rate: f64,
    /// (false accepts − false rejects) ÷ jobs.
    pub net_bias: Option<Estimate>,
    pub direction: Option<Leaning>,
    pub disagreement: Option<f64>,
    pub sensitivity: Option<f64>,
    pub specificity: Option<f64>,
    /// The corrected success rate; null until the audit shows that the judge is clearly better than
    /// a coin flip.
    pub corrected_rate: Option<Estimate>,
}

fn total(cells: &[[u64; 2]; 2]) -> u64 {
    cells.as_flattened().iter().sum()
}

impl Audit {
    /// Counts one judged job. `stratum` numbers the sampling rates from 0.
    pub fn add(&mut self, stratum: usize, judge: bool, is_drawn: bool, person: Option<bool>) {
        if self.strata.len() <= stratum {
            self.strata.resize(stratum + 1, Stratum::default());
        }
        let (stratum, judge) = (&mut self.strata[stratum], usize::from(judge));
        stratum.judged[judge] += 1;
        match person.map(usize::from) {
            Some(person) => {
                self.labelled[judge][person] += 1;
                stratum.audited[judge][person] += u64::from(is_drawn);
            }
            None => stratum.waiting[judge] += u64::from(is_drawn),
        }
    }

    pub(crate) fn judged(&self) -> u64 {
        self.sum(|it| it.judged[0] + it.judged[1])
    }

    fn sum(&self, count: impl Fn(&Stratum) -> u64) -> u64 {
        self.strata.iter().map(count).sum()
    }

    /// Estimates the judge's error. Returns `None` if it has judged no job.
    pub fn error(&self) -> Option<JudgeError> {
        let jobs = Some(self.judged()).filter(|jobs| *jobs > 0)?;
        // With a label on every job there is no sample, and nothing to volunteer.
        let is_census = total(&self.labelled) == jobs;
        let judged = [0, 1].map(|label| self.sum(|it| it.judged[label]));
        let census = [Stratum { judged, audited: self.labelled, waiting: [0; 2] }];
        let strata = if is_census { &census } else { &self.strata[..] };
        let audited = strata.iter().map(|it| total(&it.audited)).sum();
        let judged_rate = judged[1] as f64 / jobs as f64;
        let sampled = (audited > 0).then(|| net_bias(strata, jobs));
        let exact = |it: Estimate| Estimate { lower: it.value, upper: it.value, ..it };
        let bias = sampled.map(|it| if is_census { exact(it) } else { it });
        let [rejects, accepts] = [0, 1].map(|truth| Agreement::where_truth_is(truth, strata));
        let is_usable = is_census || Agreement::beats_a_coin([&rejects, &accepts]);
        let less = |bias: f64| (judged_rate - bias).clamp(0.0, 1.0);
        let disagreement = || {
            let agreed = rejects.agreed + accepts.agreed;
            1.0 - agreed / (rejects.weight + accepts.weight)
        };
        Some(JudgeError {
            judged_jobs: jobs,
            audited,
            waiting: strata.iter().flat_map(|it| it.waiting).sum(),
            volunteered: total(&self.labelled) - audited,
            judged_rate,
            net_bias: bias,
            direction: bias.map(|bias| match bias {
                _ if bias.lower > 0.0 => Leaning::Lenient,
                _ if bias.upper < 0.0 => Leaning::Harsh,
                _ => Leaning::Unclear,
            }),
            disagreement: (audited > 0).then(disagreement),
            sensitivity: accepts.rate(),
            specificity: rejects.rate(),
            corrected_rate: bias.filter(|_| is_usable).map(|bias| Estimate {
                value: less(bias.value),
                lower: less(bias.upper),
                upper: less(bias.lower),
            }),
        })
    }

    /// Net bias over the labelled jobs as a sample of further ones, however many were labelled.
    pub fn net_bias_in_general(&self) -> Option<Estimate> {
        (self.sum(|it| total(&it.audited)) > 0).then(|| net_bias(&self.strata, self.judged()))
    }
}

/// Estimates the net bias, weighting each stratum by its share of the jobs. A stratum's variance
/// gets one more error of each kind (Bonett and Price, 2012), so that a sample without any does not
/// pass as certainty.
fn net_bias(strata: &[Stratum], jobs: u64) -> Estimate {
    let (mut bias, mut variance) = (Estimate { value: 0.0, lower: 0.0, upper: 0.0 }, 0.0);
    for Stratum { judged, audited, waiting } in strata {
        let weight = (judged[0] + judged[1]) as f64 / jobs as f64;
        let [accepted, rejected] = [audited[1][0], audited[0][1]].map(|count| count as f64);
        let (net, labels) = (accepted - rejected, total(audited) as f64);
        let drawn = (labels + (waiting[0] + waiting[1]) as f64).max(1.0);
        bias.value += weight * net / labels.max(1.0);
        bias.lower += weight * (net - waiting[0] as f64) / drawn;
        bias.upper += weight * (net + waiting[1] as f64) / drawn;
        let padded = labels + 2.0;
        let error = standard_error(net / padded, (accepted + rejected + 2.0) / padded, padded);
        variance += (weight * error).powi(2);
    }
    let radius = Z * variance.sqrt();
    Estimate {
        value: bias.value,
        lower: (bias.lower.min(bias.value) - radius).max(-1.0),
        upper: (bias.upper.max(bias.value) + radius).min(1.0),
    }
}

/// The audited jobs with one true label, each weighted by the jobs that it stands for.
#[derive(Default)]
struct Agreement {
    weight: f64,
    squared_weight: f64,
    agreed: f64,
}

impl Agreement {
    fn where_truth_is(truth: usize, strata: &[Stratum]) -> Self {
        let mut sums = Self::default();
        for Stratum { judged, audited, .. } in strata {
            let weight = (judged[0] + judged[1]) as f64 / total(audited).max(1) as f64;
            let count = (audited[0][truth] + audited[1][truth]) as f64;
            sums.weight += weight * count;
            sums.squared_weight += weight * weight * count;
            sums.agreed += weight * audited[truth][truth] as f64;
        }
        sums
    }

    fn rate(&self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.agreed / self.weight)
    }

    /// Whether sensitivity + specificity − 1 is above 0 across its interval (Agresti and Caffo,
    /// 2000), on Kish's effective sample sizes.
    fn beats_a_coin(both: [&Self; 2]) -> bool {
        let (mut skill, mut variance) = (-1.0, 0.0);
        for side in both {
            let Some(rate) = side.rate() else { return false };
            let size = side.weight * side.weight / side.squared_weight;
            let padded = (rate * size + 1.0) / (size + 2.0);
            skill += padded;
            variance += padded * (1.0 - padded) / (size + 2.0);
        }
        skill > Z * f64::sqrt(variance)
    }
}
