//! Alerts about budgets and spend limits.

use holdgate_config::Topic;
use holdgate_registry::{LimitAlert, LimitUse, Result};
use serde_json::json;

use super::Change;

impl Change {
    /// Trailing spend hovers around a threshold, so each alert goes out at most once in a period.
    pub(crate) fn alert_due(&self, limit: &LimitUse) -> Option<LimitAlert> {
        let since = self.at.as_microsecond() - limit.period.micros();
        let is_due = |alert: &LimitAlert| {
            self.registry.alerted.get(alert).is_none_or(|at| at.as_microsecond() <= since)
        };
        limit.alert().filter(is_due)
    }

    pub(crate) fn alert(&mut self, limit: &LimitUse) -> Result<()> {
        let Some(alert) = self.alert_due(limit) else { return Ok(()) };
        let (mut data, text) = (json!(alert), limit.summary());
        data["used_usd"] = json!(limit.used);
        data["period"] = json!(limit.period);
        data["enforced"] = json!(limit.is_enforced);
        self.announce(Topic::Limit, &text, data)?;
        self.news.push(text);
        Ok(())
    }
}
