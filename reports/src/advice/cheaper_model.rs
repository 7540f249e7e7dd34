//! Up to three models that could take a workload's calls for less. Only a test can say how well.

use holdgate_ledger::Endpoint;
use holdgate_pricing::{Tier, Usage};

use super::answer::{AdviceKind, CandidateSaving};
use super::finding::{Finding, cents, money, percent};
use super::models::{Model, Models};
use super::profile::Profile;
use super::rates::{per_million, without_caching};

const MOST_CANDIDATES: usize = 3;
/// A plan requires 20%, and its cost gate is slow to pass a saving that is barely more.
const LEAST_SAVING: f64 = 0.3;

struct Priced<'a> {
    model: &'a Model<'a>,
    with_hits: f64,
    without_hits: f64,
    is_at_home: bool,
}

impl Priced<'_> {
    /// Another provider caches by other rules, or only where the client asks it to.
    fn expected(&self) -> f64 {
        if self.is_at_home { self.with_hits } else { self.without_hits }
    }

    fn name(&self) -> &str {
        &self.model.upstream.target.model
    }
}

pub(super) fn find(profile: &Profile, models: &Models) -> Option<Finding> {
    // Another model's embeddings do not fit the stored ones, and the listed models have no voice.
    let writes_text =
        profile.endpoint != Endpoint::Embeddings && profile.tokens(|it| it.output) > 0.0;
    if !writes_text || profile.tokens(|it| it.input_audio.max(it.output_audio)) > 0.0 {
        return None;
    }
    let mut all: Vec<_> = models.iter().filter_map(|it| price(profile, it)).collect();
    all.retain(|it| it.expected() <= (1.0 - LEAST_SAVING) * profile.cost);
    all.sort_by(|a, b| a.expected().total_cmp(&b.expected()));
    let chosen = choose(&all);
    let (best, saved_by) = (chosen.first()?, |it: &Priced| profile.cost - it.expected());
    let others = chosen
        .iter()
        .skip(1)
        .map(|it| format!(", and `{}` {} less", it.name(), percent(saved_by(it) / profile.cost)));
    let summary = format!(
        "On the same tokens, `{}` would cost {} less{}. That says nothing of quality.",
        best.name(),
        percent(saved_by(best) / profile.cost),
        others.collect::<String>().replacen(", and", ",", chosen.len().saturating_sub(2)),
    );
    let mut steps: Vec<_> = chosen.iter().map(|it| describe(profile, it)).collect();
    steps.push(format!(
        "{} − {} = {}, if `{}` needs as many tokens for the work.",
        money(profile.cost),
        money(best.expected()),
        money(saved_by(best)),
        best.name()
    ));
    let candidates = chosen.iter().map(|it| CandidateSaving {
        model: it.name().into(),
        monthly_saving_usd: cents(profile.monthly(saved_by(it))),
        monthly_cost_with_cache_hits_usd: cents(profile.monthly(it.with_hits)),
        monthly_cost_without_cache_hits_usd: cents(profile.monthly(it.without_hits)),
    });
    let to_try =
        chosen.iter().map(|it| (it.model.upstream.target.clone(), saved_by(it) / profile.cost));
    Some(Finding {
        candidates: candidates.collect(),
        to_try: to_try.collect(),
        ..Finding::new(AdviceKind::CheaperModel, saved_by(best), summary, steps)
    })
}

/// Returns `None` for a model that could not take the workload's calls, or has lost a test on them.
fn price<'a>(profile: &Profile, model: &'a Model<'a>) -> Option<Priced<'a>> {
    let upstream = &model.upstream;
    let is_at_home = upstream.provider.name == profile.target.split().0;
    let can_take_them = profile.name.api.as_ref().is_none_or(|api| upstream.serves(api))
        && profile.sums.longest_prompt <= model.longest_prompt
        // A client's own key never goes to another provider, and translation drops hosted tools.
        && (is_at_home || !upstream.provider.lacks_a_key())
        && (is_at_home || profile.tokens(|it| it.web_searches) == 0.0);
    let is_new = upstream.target.model != profile.name.model
        && !profile.rejected.contains(&&upstream.target);
    if !can_take_them || !is_new {
        return None;
    }
    let on_its_tier = |usage: &Usage| {
        let has_tier = usage.tier.name().is_some_and(|it| model.price.tiers.contains_key(it));
        let tier = if has_tier && is_at_home { usage.tier.clone() } else { Tier::Base };
        Usage { tier, ..usage.clone() }
    };
    Some(Priced {
        with_hits: profile.cost_at(model.price, on_its_tier)?,
        without_hits: profile.cost_at(model.price, |it| without_caching(&on_its_tier(it)))?,
        model,
        is_at_home,
    })
}

/// The cheapest, the cheapest that needs no new vendor, and the smallest step down, as the three
/// cheapest would often be of one class and fail together.
fn choose<'a>(cheapest_first: &'a [Priced<'a>]) -> Vec<&'a Priced<'a>> {
    let at_home = cheapest_first.iter().position(|it| it.is_at_home);
    let wanted = [Some(0), at_home, cheapest_first.len().checked_sub(1), Some(1)];
    let mut places = Vec::new();
    for place in wanted.into_iter().flatten() {
        if places.len() < MOST_CANDIDATES && !places.contains(&place) {
            places.push(place);
        }
    }
    places.sort_unstable();
    places.into_iter().filter_map(|place| cheapest_first.get(place)).collect()
}

fn describe(profile: &Profile, priced: &Priced) -> String {
    let table = profile.usual_table(priced.model.price);
    let [with_hits, without_hits] = [priced.with_hits, priced.without_hits].map(money);
    let cost = match priced.is_at_home {
        _ if with_hits == without_hits => with_hits,
        true => format!("{with_hits} with the same cache hits, or {without_hits} with none"),
        false => format!("{without_hits} with no cache hits, or {with_hits} if they carry over"),
    };
    format!(
        "`{}` charges {} for a million input tokens, {} if cached, and {} for output: {cost}.",
        priced.name(),
        per_million(table.input),
        per_million(table.cache_read.or(table.input)),
        per_million(table.output),
    )
}
