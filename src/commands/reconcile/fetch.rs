//! Reads a bill from OpenAI's or Anthropic's cost API, page by page.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use holdgate_config::Auth;
use holdgate_reconcile::{BillFile, Request};
use http::{Response, StatusCode};
use jiff::ToSpan;
use jiff::civil::Date;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::Failure;
use crate::config::{ConfigArg, env};

const PATIENCE: Duration = Duration::from_secs(120);
/// Anthropic gives no more days at once.
const DAYS_AT_ONCE: i64 = 31;
const MOST_DAYS: i64 = 400;
const MOST_PAGES: usize = 1000;
const MOST_RETRIES: u64 = 3;
const LONGEST_PAUSE_SECONDS: u64 = 60;

#[derive(Clone, Copy, PartialEq)]
enum CostApi {
    OpenAi,
    AnthropicAnalytics,
    /// This one leaves Priority Tier out, so it is asked only where the other is not offered.
    AnthropicLegacy,
}

struct Account {
    base_url: String,
    admin_key: SecretString,
    ca_file: Option<PathBuf>,
}

impl CostApi {
    fn path(self, Range { start, end }: &Range<Date>) -> String {
        let unix = |day: &Date| day.duration_since(Date::constant(1970, 1, 1)).as_secs();
        let times = format!("starting_at={start}T00:00:00Z&ending_at={end}T00:00:00Z");
        match self {
            Self::OpenAi => format!(
                "organization/costs?start_time={}&end_time={}&bucket_width=1d&group_by=line_item\
                 &limit={DAYS_AT_ONCE}",
                unix(start),
                unix(end)
            ),
            Self::AnthropicAnalytics => format!(
                "organizations/analytics/cost?{times}&time_bucket_width=1d&group_by%5B%5D=model\
                 &group_by%5B%5D=cost_type&group_by%5B%5D=token_type&limit=1000"
            ),
            Self::AnthropicLegacy => format!(
                "organizations/cost_report?{times}&bucket_width=1d&group_by%5B%5D=description\
                 &limit={DAYS_AT_ONCE}"
            ),
        }
    }
}

/// Returns all pages as one file, with a page on each line.
pub(super) async fn bill(
    config: &ConfigArg,
    provider: &str,
    days: Range<Date>,
) -> Result<BillFile, Failure> {
    if !(1..=MOST_DAYS).contains(&(days.end.duration_since(days.start).as_hours() / 24)) {
        let problem = anyhow!("`--since` must be from 1 to {MOST_DAYS} days before `--until`");
        return Err(Failure::input(problem));
    }
    let access = config.read().and_then(|file| file.billing_access(provider, &env));
    let access = access.map_err(Failure::input)?;
    let api = if access.is_anthropic { CostApi::AnthropicAnalytics } else { CostApi::OpenAi };
    let account =
        Account { base_url: access.base_url, admin_key: access.admin_key, ca_file: access.ca_file };
    let pages = account.pages(api, days).await;
    let pages = pages.with_context(|| format!("the bill of `{provider}` could not be fetched"))?;
    Ok(BillFile::new(format!("the report of `{provider}`"), pages))
}

impl Account {
    async fn pages(&self, mut api: CostApi, mut days: Range<Date>) -> anyhow::Result<String> {
        let (mut text, mut cursor) = (String::new(), None::<String>);
        for _ in 0..MOST_PAGES {
            let window = days.start..days.end.min(days.start.saturating_add(DAYS_AT_ONCE.days()));
            let page = serde_urlencoded::to_string([("page", &cursor)])?;
            let path = [api.path(&window), page].join("&");
            let reply = self.get(api, path.trim_end_matches('&')).await?;
            let is_not_offered = matches!(reply.status().as_u16(), 400 | 403 | 404);
            if api == CostApi::AnthropicAnalytics && is_not_offered && text.is_empty() {
                api = CostApi::AnthropicLegacy;
                continue;
            }
            let page = successful(&reply)?;
            text += &format!("{page}\n");
            ensure!(
                text.len() <= Request::MOST_BYTES,
                "it is larger than 100 MiB; take fewer days"
            );
            if page["has_more"] == true {
                let next = page["next_page"].as_str().filter(|it| Some(*it) != cursor.as_deref());
                cursor =
                    Some(next.context("a page says `has_more`, but names no next one")?.into());
            } else if window.end < days.end {
                (days.start, cursor) = (window.end, None);
            } else {
                return Ok(text);
            }
        }
        bail!("it has more than {MOST_PAGES} pages; take fewer days")
    }

    async fn get(&self, api: CostApi, path: &str) -> anyhow::Result<Response<Vec<u8>>> {
        let auth = if api == CostApi::OpenAi { Auth::Bearer } else { Auth::XApiKey };
        let (name, key) = (auth.header(self.admin_key.expose_secret()))
            .context("no header can carry the admin key")?;
        let mut request = http::Request::get(format!("{}/{path}", self.base_url)).header(name, key);
        if api != CostApi::OpenAi {
            request = request.header("anthropic-version", "2023-06-01");
        }
        if api == CostApi::AnthropicAnalytics {
            request = request.header("anthropic-beta", "analytics-usage-cost-2026-08-24");
        }
        let (request, mut retries) = (request.body(Bytes::new())?, 0);
        loop {
            let reply =
                holdgate_gateway::fetch(request.clone(), self.ca_file.as_deref(), PATIENCE).await?;
            let status = reply.status();
            let may_pass = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
            if !may_pass || retries == MOST_RETRIES {
                return Ok(reply);
            }
            retries += 1;
            let asked =
                reply.headers().get("retry-after").and_then(|it| it.to_str().ok()?.parse().ok());
            let seconds = asked.unwrap_or(retries).min(LONGEST_PAUSE_SECONDS);
            tokio::time::sleep(Duration::from_secs(seconds)).await;
        }
    }
}

/// A provider's error may quote the key, so only its status is shown.
fn successful(reply: &Response<Vec<u8>>) -> anyhow::Result<Value> {
    match reply.status() {
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => bail!(
            "the provider answered {status}; `admin_key_env` must name an admin key, as an \
             ordinary API key cannot read costs"
        ),
        status if !status.is_success() => bail!("the provider answered {status}"),
        _ => serde_json::from_slice(reply.body()).context("the provider's answer is not JSON"),
    }
}
