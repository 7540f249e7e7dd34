//! What people found in a random sample of the jobs that a judge labelled.

use serde::{Deserialize, Serialize};

/// Counts of drawn jobs. A cell names the judge's label first and the person's second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Audit {
    pub drawn: u32,
    pub pass_pass: u32,
    pub pass_fail: u32,
    pub fail_pass: u32,
    pub fail_fail: u32,
}

impl Audit {
    /// One drawn job.
    pub(crate) fn of(judge_passed: bool, human_passed: Option<bool>) -> Self {
        let cell = |judge, human| (judge_passed == judge && human_passed == Some(human)).into();
        Self {
            drawn: 1,
            pass_pass: cell(true, true),
            pass_fail: cell(true, false),
            fail_pass: cell(false, true),
            fail_fail: cell(false, false),
        }
    }

    /// Drawn jobs that a person has labelled.
    pub fn audited(&self) -> u64 {
        self.judge_passed() + u64::from(self.fail_pass) + u64::from(self.fail_fail)
    }

    /// Drawn jobs that nobody has labelled.
    pub fn waiting(&self) -> u64 {
        u64::from(self.drawn).saturating_sub(self.audited())
    }

    /// Audited jobs that the judge passed.
    pub fn judge_passed(&self) -> u64 {
        u64::from(self.pass_pass) + u64::from(self.pass_fail)
    }

    pub(crate) fn human_passed(&self) -> u64 {
        u64::from(self.pass_pass) + u64::from(self.fail_pass)
    }

    /// Whether over 1% of the drawn jobs lack a label. People may put off the hard cases, so such a
    /// sample is no longer random.
    pub fn is_unfinished(&self) -> bool {
        100 * self.waiting() > self.drawn.into()
    }

    pub(crate) fn combine(&mut self, other: &Self, op: fn(u128, u128) -> u128) {
        for (count, change) in [
            (&mut self.drawn, other.drawn),
            (&mut self.pass_pass, other.pass_pass),
            (&mut self.pass_fail, other.pass_fail),
            (&mut self.fail_pass, other.fail_pass),
            (&mut self.fail_fail, other.fail_fail),
        ] {
            *count = op((*count).into(), change.into()) as u32;
        }
    }
}
