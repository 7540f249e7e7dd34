//! Long prompts that get no cache hits, although their lengths suggest that they share a start.

use holdgate_holdout::describe::count;
use holdgate_ledger::Endpoint;
use holdgate_pricing::Usage;

use super::answer::AdviceKind;
use super::finding::{Finding, about, money, percent};
use super::profile::Profile;
use super::rates::per_million;

/// With more of its input from a cache, a workload has caching set up.
const FEW_HITS: f64 = 0.05;
/// Prompts from one template are of like length, so the shortest is at least this share of the mean.
const ALIKE: f64 = 0.6;
/// The share of calls that must fit a pattern for it to be the workload's.
const NEARLY_ALL: f64 = 0.8;

pub(super) fn find(profile: &Profile) -> Option<Finding> {
    let (sums, input) = (&profile.sums, profile.tokens(|it| it.input));
    let hits = profile.tokens(|it| it.cache_read);
    if hits >= FEW_HITS * input || profile.endpoint == Endpoint::Embeddings {
        return None;
    }
    let calls = (profile.calls + sums.unpriced_calls) as f64;
    let later_calls = calls - profile.jobs() as f64;
    // Unrelated prompts are longer than the one before them only half of the time.
    let cacheable_calls = (sums.continuing_calls + sums.opening_calls) as f64;
    let are_conversations =
        sums.continuing_calls as f64 >= NEARLY_ALL * later_calls.min(cacheable_calls);
    let continued = if are_conversations { sums.continued_tokens as f64 } else { 0.0 };
    let shared_start = sums.shortest_opening.filter(|shortest| {
        cacheable_calls >= NEARLY_ALL * calls
            && *shortest as f64 * sums.opening_calls as f64 >= ALIKE * sums.opening_tokens as f64
    });
    let sharing = sums.warm_openings + if are_conversations { 0 } else { sums.continuing_calls };
    let start = shared_start.unwrap_or(0) as f64;
    let read = ((continued + start * sharing as f64) * profile.priced_share()).min(input);
    // A conversation writes each new turn. A template is written only when the cache is cold.
    let cold = sums.opening_calls.saturating_sub(sums.warm_openings) as f64;
    let written = if continued > 0.0 { input - read } else { (start * cold).min(input - read) };
    let cached = |usage: &Usage| {
        let text = usage.input.saturating_sub(usage.input_audio);
        let cache_read = ((text as f64 * read / input) as u64).min(text);
        let cache_write = ((text as f64 * written / input) as u64).min(text - cache_read);
        Usage { cache_read, cache_write, cache_write_1h: 0, ..usage.clone() }
    };
    let (cost, table) =
        (profile.cost_if(cached).filter(|_| read > hits)?, profile.usual_table(profile.price?));
    let summary = format!(
        "Prompts average {} tokens, and {} of their tokens come from a cache. Their lengths suggest \
         that up to {} could.",
        about(input / profile.calls as f64),
        percent(hits / input),
        percent(read / input),
    );
    let conversations = (continued > 0.0).then(|| {
        format!(
            "{} calls had a longer prompt than the call just before them in their job. If each began \
             with that one, {} tokens could be read from a cache.",
            count(sums.continuing_calls),
            about(continued)
        )
    });
    let template = shared_start.map(|shortest| {
        format!(
            "{} calls came within five minutes of another, with prompts of like length. If they all \
             begin with the same {} tokens, which is the shortest of them, those could be read from \
             a cache. Counts cannot show that they do.",
            count(sharing),
            count(shortest)
        )
    });
    let pricing = format!(
        "Reading {} tokens at {} a million in place of {}, and writing {} at {}, makes {}. {} − {5} \
         = {}.",
        about(read),
        per_million(table.cache_read),
        per_million(table.input),
        about(written),
        per_million(table.cache_write.or(table.input)),
        money(cost),
        money(profile.cost),
        money(profile.cost - cost),
    );
    let steps = conversations.into_iter().chain(template).chain([pricing]).collect();
    Some(Finding {
        next_step: next_step(profile),
        ..Finding::new(AdviceKind::PromptCaching, profile.cost - cost, summary, steps)
    })
}

fn next_step(profile: &Profile) -> String {
    let marking = match profile.name.model.contains("claude") {
        true => {
            " Mark the end of that part with `cache_control`, as Claude caches nothing unasked."
        }
        false => "",
    };
    let doubt = match profile.is_imported() {
        true => {
            " If the source of these calls does not count cached tokens, this may be done already."
        }
        false => "",
    };
    format!(
        "Put what never changes at the start of the prompt, and times, ids and the user's words \
         after it.{marking}{doubt}"
    )
}
