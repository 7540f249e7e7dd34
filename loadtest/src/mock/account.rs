//! What the mock charges for its calls, worked out from its own counts and its own rates.

use std::collections::BTreeMap;
use std::sync::Mutex;

use jiff::Timestamp;
use rust_decimal::Decimal;

use super::behaviour::Tokens;
use crate::listener::lock;

/// The mock's side of the money. Only calls to models with rates are charged and remembered, so a
/// load test does not grow.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Account(Mutex<Terms>);

#[derive(Debug, Default)]
struct Terms {
    rates: BTreeMap<String, [Decimal; 3]>,
    discount: Decimal,
    time: Option<Timestamp>,
    charges: Vec<Charge>,
}

#[derive(Clone, Debug)]
pub(super) struct Charge {
    pub(super) at: Timestamp,
    /// The model, or the name of a fee.
    pub(super) item: String,
    /// The id that a chat's reply had. A fee has none.
    pub(super) reply_id: Option<String>,
    pub(super) parts: Vec<(Kind, Amount)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Input,
    Cached,
    Output,
    Fee,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amount {
    pub(super) tokens: u64,
    pub(super) list: Decimal,
    pub(super) due: Decimal,
}

fn exact(number: f64) -> Decimal {
    number.to_string().parse().unwrap_or_default()
}

impl Terms {
    fn charge(&mut self, item: &str, reply_id: Option<String>, parts: &[(Kind, u64, Decimal)]) {
        let share = Decimal::ONE - self.discount;
        let amount = |&(kind, tokens, list)| (kind, Amount { tokens, list, due: list * share });
        let (at, parts) = (self.time.unwrap_or_else(Timestamp::now), parts.iter().map(amount));
        self.charges.push(Charge { at, item: item.into(), reply_id, parts: parts.collect() });
    }
}

impl Account {
    /// The key that the cost APIs need.
    pub const ADMIN_KEY: &str = "sk-admin-of-the-mock";

    /// Sets USD per million input, cached and output tokens, from the next call on.
    pub fn set_rates(&self, model: &str, rates: [f64; 3]) {
        lock(&self.0).rates.insert(model.into(), rates.map(exact));
    }

    pub fn set_discount(&self, share: f64) {
        lock(&self.0).discount = exact(share);
    }

    /// Dates the next charges at `time`, or with `None` by the clock.
    pub fn set_time(&self, time: Option<Timestamp>) {
        lock(&self.0).time = time;
    }

    /// Charges for something other than tokens, such as `web search`.
    pub fn add_fee(&self, name: &str, usd: f64) {
        lock(&self.0).charge(name, None, &[(Kind::Fee, 0, exact(usd))]);
    }

    pub(super) fn add_call(&self, model: &str, id: &str, tokens: Tokens) {
        let mut terms = lock(&self.0);
        let Some(&[input, cached, output]) = terms.rates.get(model) else { return };
        let parts = [
            (Kind::Input, tokens.input - tokens.cached, input),
            (Kind::Cached, tokens.cached, cached),
            (Kind::Output, tokens.output, output),
        ];
        let cost =
            |(kind, count, rate)| (kind, count, Decimal::from(count) * Decimal::new(1, 6) * rate);
        terms.charge(model, Some(format!("chatcmpl-{id}")), &parts.map(cost));
    }

    pub(super) fn charges(&self) -> Vec<Charge> {
        lock(&self.0).charges.clone()
    }
}
