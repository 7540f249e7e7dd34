//! What to try first, with a button for each test, and where the money goes.

use askama::Template;
use askama::filters::HtmlSafe;
use axum::Extension;
use axum::extract::State;
use holdgate_holdout::describe::count;
use holdgate_pricing::Usd;
use holdgate_reports::{Advice, AdviceItem, WorkloadSpend};

use super::action::Action;
use super::frame::{Page, Shown};
use super::inline::Inline;
use super::table::{Table, number, words};
use crate::Admin;
use crate::guard::Visitor;

/// The first items of the advice, as a card for any page.
#[derive(Template)]
#[template(path = "parts/advice.html")]
pub(super) struct AdviceCard {
    summary: Inline,
    label: Inline,
    items: Vec<Item>,
    links_to_the_page: bool,
}

impl HtmlSafe for AdviceCard {}

struct Item {
    title: &'static str,
    subject: String,
    saving: String,
    summary: Inline,
    next_step: Inline,
    overlaps: Option<String>,
    arithmetic: Vec<Inline>,
    refusal: Option<Inline>,
    experiment: Option<Inline>,
    start: Option<Action>,
}

#[derive(Template)]
#[template(path = "advice.html")]
struct AdvicePage {
    card: AdviceCard,
    workloads: Table,
    notes: Vec<Inline>,
}

pub(super) async fn show(
    State(admin): State<Admin>,
    Extension(visitor): Extension<Visitor>,
) -> Shown {
    let advice = admin.control.all_reviewed().await?.advice().await?;
    let card = AdviceCard::first(usize::MAX, &advice, visitor.may_change);
    let columns =
        [words("Agent"), words("Model"), words("Source"), number("Calls"), number("A month")];
    let page = AdvicePage {
        card: AdviceCard { links_to_the_page: false, ..card },
        workloads: Table::new("Workloads", columns, advice.workloads.iter().map(row)),
        notes: advice.notes.into_iter().map(Inline::Prose).collect(),
    };
    Page::live("Advice", &page)
}

/// Formats an amount to the cent, so that a column of them lines up.
fn to_the_cent(amount: Usd) -> String {
    let cents = (amount.as_f64() * 100.0).round() as u64;
    format!("${}.{:02}", count(cents / 100), cents % 100)
}

fn row(it: &WorkloadSpend) -> [Inline; 5] {
    let thin = (!it.has_enough_calls).then(|| Inline::Note("too few for advice".into()));
    let spend = it.monthly_spend_usd.map(Inline::amount);
    [
        Inline::optional_link("agents", it.workload.agent.as_deref()),
        Inline::Code(it.workload.model.clone()),
        Inline::Text(it.workload.describe_source()),
        Inline::count(it.calls).and(thin.into()),
        spend.unwrap_or(Inline::absent("unknown")).at_least(it.unpriced_calls),
    ]
}

impl AdviceCard {
    /// The card with at most `most` items. Without `may_change` it has no buttons.
    pub(super) fn first(most: usize, advice: &Advice, may_change: bool) -> Self {
        Self {
            summary: Inline::Prose(advice.summary.clone()),
            label: Inline::Label(advice.label),
            items: advice.advice.iter().take(most).map(|it| Item::new(it, may_change)).collect(),
            links_to_the_page: true,
        }
    }
}

impl Item {
    fn new(item: &AdviceItem, may_change: bool) -> Self {
        let prose = |text: &String| Inline::Prose(text.clone());
        let refusal = item.test.as_ref().and_then(|it| it.refusal.as_ref());
        let ready = item.plan.as_ref().zip(item.test.as_ref());
        let start = ready.filter(|_| may_change && refusal.is_none()).map(|(plan, test)| {
            let name = plan["name"].as_str().unwrap_or_default();
            Action::new("Start shadow test", test.summary.clone(), "/api/experiments".into(), plan)
                .noting(test.notices.iter().cloned())
                .identified_as(format!("start-{name}"))
                .leading_to(format!("/experiments/{name}"))
                .primary()
        });
        Self {
            title: item.kind.in_words(),
            subject: item.subject.clone(),
            saving: to_the_cent(item.monthly_saving_usd),
            summary: prose(&item.summary),
            next_step: prose(&item.next_step),
            overlaps: item.describe_overlaps(),
            arithmetic: item.arithmetic.iter().map(prose).collect(),
            refusal: refusal.map(prose),
            experiment: item.experiment.as_ref().map(|name| Inline::link("experiments", name)),
            start,
        }
    }
}
