//! Money lost to calls that gave no whole answer, and to requests that were answered twice.

use holdgate_holdout::describe::count;
use holdgate_pricing::Usage;

use super::answer::AdviceKind;
use super::finding::{Finding, money, percent};
use super::profile::Profile;

/// Fewer calls are an accident, which says nothing of next month.
const FEWEST_CALLS: u64 = 5;

pub(super) fn find(profile: &Profile) -> Option<Finding> {
    let sums = &profile.sums;
    let (failed, repeated) = (profile.cost_of_failures(), cost_of_repeats(profile));
    if sums.failed_calls + sums.repeated_calls < FEWEST_CALLS {
        return None;
    }
    let parts = [
        (
            sums.failed_calls,
            "were paid for and gave no whole answer",
            format!(
                "broke off, timed out or failed, and cost {}. One that stated no usage counts at its \
                 estimate, up to the cost of a mean answered call.",
                money(failed)
            ),
            "Look for a timeout that is shorter than the model needs, in the client or in a proxy.",
        ),
        (
            sums.repeated_calls,
            "seem to repeat a request that had just been answered",
            format!(
                "followed an answered call of exactly the same size in their job, and cost {}. Counts \
                 cannot show that the text was the same.",
                money(repeated)
            ),
            "Look for a loop that asks again when it cannot use an answer.",
        ),
    ];
    let parts = || parts.iter().filter(|it| it.0 > 0);
    let what: Vec<_> = parts().map(|it| format!("{} calls {}", count(it.0), it.1)).collect();
    let share = percent((failed + repeated) / profile.spent());
    let summary = format!("{}. That is {share} of the cost.", what.join(", and "));
    let steps = parts().map(|it| format!("{} calls {}", count(it.0), it.2)).collect();
    Some(Finding {
        next_step: parts().map(|it| it.3).collect::<Vec<_>>().join(" "),
        ..Finding::new(AdviceKind::FailedAndRepeatedCalls, failed + repeated, summary, steps)
    })
}

/// Repeats are kept as tokens, and take their share of the cost here, so they follow a repricing.
fn cost_of_repeats(profile: &Profile) -> f64 {
    let (sums, priced) = (&profile.sums, profile.priced_share());
    let share = |repeated: u64, all: f64| (repeated as f64 * priced / all.max(1.0)).min(1.0);
    let of_input = share(sums.repeated_input, profile.tokens(|it| it.input));
    let of_output = share(sums.repeated_output, profile.tokens(|it| it.output));
    let without_output = |usage: &Usage| Usage { output: 0, output_audio: 0, ..usage.clone() };
    let input_cost = profile.cost_if(without_output).unwrap_or(profile.cost);
    of_input * input_cost + of_output * (profile.cost - input_cost)
}
