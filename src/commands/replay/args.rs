//! The flags of `holdgate replay`, and the settings and the plan that follow from them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::anyhow;
use holdgate_config::{ConfigFile, Settings};
use holdgate_holdout::plan::{Differences, Mode, Plan, PlanSpec, is_name};
use holdgate_holdout::{PlanError, Span, Target, Verdict};
use holdgate_pricing::Usd;
use holdgate_protocol::Api;
use serde_json::json;

use super::lines::Lines;
use super::test::NAME;
use crate::Failure;
use crate::commands::named;
use crate::config::{ConfigArg, env};

/// The fewest pairs on which a verdict is ever given.
const LEAST_PAIRS: u64 = 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// JSON Lines of request bodies, or of OpenAI's or Anthropic's batch format
    pub(super) file: PathBuf,
    /// Today's model, as `provider/model`
    #[arg(long, value_name = "TARGET", value_parser = target)]
    pub(super) control: Target,
    /// The models to try
    #[arg(long, value_name = "TARGET", required = true, num_args = 1.., value_parser = target)]
    candidate: Vec<Target>,
    /// The most the success rate may drop: 0.05 allows 5 points
    #[arg(long)]
    margin: f64,
    /// The least cost must fall: 0.2 is 20%
    #[arg(long)]
    min_saving: f64,
    /// All that the replay may spend, earlier runs on the same --out included
    #[arg(long, value_name = "USD")]
    pub(super) spend_limit_usd: Usd,
    /// How replies that differ are settled: repeat, review or judge [default: by each line's
    /// `expected`]
    #[arg(long, value_name = "HOW", value_parser = named::<Differences>)]
    differences: Option<Differences>,
    /// Run every line and decide at the end, in place of stopping at the first final verdict
    #[arg(long)]
    pub(super) all: bool,
    /// Keep progress, the verdict and the record in this folder, and resume from it
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigArg,
    /// Exit with status 3 on any other verdict, such as `--require adopt`
    #[arg(long, value_name = "VERDICT", value_parser = |it: &str| it.to_lowercase().parse::<Verdict>())]
    pub(super) require: Option<Verdict>,
    /// Compare only these paths of a JSON reply, with commas between them
    #[arg(long, value_name = "PATHS", value_delimiter = ',')]
    fields: Option<Vec<String>>,
    /// Compare only the last match of this regular expression
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    extract: Option<String>,
    /// The `[judges.NAME]` table that grades replies
    #[arg(long, value_name = "NAME")]
    judge: Option<String>,
    /// The share of the judge's pairs that people check
    #[arg(long)]
    audit_rate: Option<f64>,
    /// Take the judge's word unchecked, which makes the verdict an estimate
    #[arg(long)]
    trust_judge: bool,
    /// How long pairs are kept for review [default: 14d]
    #[arg(long, value_name = "TIME", value_parser = named::<Span>)]
    keep_text: Option<Span>,
    /// How long each model may take to answer a line [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = named::<Span>)]
    outcome_window: Option<Span>,
    /// The accepted chance of adopting a candidate that misses a bar [default: 0.05]
    #[arg(long)]
    alpha: Option<f64>,
    /// The seed of the lines' order and of every draw [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// The share of the lines to run [default: 1]
    #[arg(long)]
    share: Option<f64>,
    /// The fewest pairs for any verdict [default: 20]
    #[arg(long, value_name = "PAIRS")]
    min_outcomes: Option<u64>,
    /// The pairs at which it ends undecided [default: the file's lines]
    #[arg(long, value_name = "PAIRS")]
    max_units: Option<u64>,
    /// The cost of the dearest request that the cost gate must allow for
    #[arg(long, value_name = "USD")]
    max_job_cost: Option<Usd>,
    /// The API of bodies that suit both chat and messages [default: that of the other lines, or
    /// else of control's provider]
    #[arg(long, value_parser = named::<Api>)]
    pub(super) api: Option<Api>,
    /// How many lines run at once
    #[arg(long, value_name = "LINES", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(super) concurrency: u16,
    /// The review page's port on loopback [default: a free one]
    #[arg(long, value_name = "PORT")]
    review_port: Option<u16>,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

/// `provider/model`, or a JSON object as a plan would have it.
fn target(text: &str) -> Result<Target, String> {
    let value = if text.starts_with('{') { serde_json::from_str(text) } else { Ok(json!(text)) };
    value.and_then(serde_json::from_value).map_err(|error| error.to_string())
}

/// Words a plan's error in terms of flags.
fn bad_flag(PlanError { key, problem }: PlanError) -> Failure {
    let flag = match key {
        "route" => "control".into(),
        "candidates" => "candidate".into(),
        key => key.replace('_', "-"),
    };
    Failure::input(anyhow!("`--{flag}` {problem}"))
}

impl Args {
    pub(super) fn review_address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.review_port.unwrap_or(0)).into()
    }

    fn targets(&self) -> impl Iterator<Item = &Target> {
        [&self.control].into_iter().chain(&self.candidate)
    }

    /// The config file's settings. Without a file, each provider that a target names takes its key
    /// from the variable `NAME_API_KEY`.
    pub(super) fn settings(&self) -> Result<Settings, Failure> {
        let providers: BTreeSet<_> = self.targets().map(|target| target.split().0).collect();
        let tables = providers.into_iter().map(|name| {
            let variable = key_variable(name);
            let key = env(&variable).map(|_| format!("api_key_env = {}\n", json!(variable)));
            format!("[providers.{}]\n{}", json!(name), key.unwrap_or_default())
        });
        let file = match self.config.is_absent() {
            true => ConfigFile::parse(self.config.path(), &tables.collect::<String>()),
            false => self.config.read(),
        };
        // A replay opens neither listener, so what guards them does not matter.
        let unused = |port| Some(format!("127.0.0.1:{port}"));
        let settings = file.and_then(|it| it.overridden(unused(1), unused(2), None).settings(&env));
        let mut settings = settings.map_err(Failure::input)?;
        if self.out.is_none() && settings.server.text_key.is_none() {
            // Nothing outlives this run, so neither need its key.
            let [high, low] = rand::random::<[u128; 2]>();
            settings.server.text_key = Some(format!("{high:032x}{low:032x}").into());
        }
        Ok(settings)
    }

    /// The candidates by name: `candidate` for one, and otherwise each one's model.
    fn candidates(&self) -> BTreeMap<String, &Target> {
        let mut named = BTreeMap::new();
        for (nth, target) in (1..).zip(&self.candidate) {
            let model = target
                .split()
                .1
                .replace(|it: char| !it.is_ascii_alphanumeric() && !"_.".contains(it), "-");
            let name = match self.candidate.len() {
                1 => "candidate".into(),
                _ if is_name(&model) && model != "control" && !named.contains_key(&model) => model,
                _ => format!("candidate-{nth}"),
            };
            named.insert(name, target);
        }
        named
    }

    pub(super) fn spec(&self, lines: &Lines) -> Result<PlanSpec, Failure> {
        let differences = match (self.differences, lines.first_without_expected()) {
            (None | Some(Differences::Expected), Some(id)) => {
                return Err(Failure::input(anyhow!(
                    "`{id}` has no `expected`, so give `--differences`: `repeat` for labels, JSON \
                     and tool calls, or `review` or `judge` for free text"
                )));
            }
            (differences, _) => differences.unwrap_or(Differences::Expected),
        };
        let all_lines = lines.count().max(self.min_outcomes.unwrap_or(LEAST_PAIRS));
        let keys = json!({
            "mode": Mode::Shadow,
            "route": lines.name(),
            "candidates": self.candidates(),
            "margin": self.margin,
            "min_saving": self.min_saving,
            "spend_limit_usd": self.spend_limit_usd,
            "differences": differences,
            "fields": self.fields.as_ref().map(|it| it.iter().map(|it| it.trim()).collect::<Vec<_>>()),
            "extract": self.extract,
            "judge": self.judge,
            "audit_rate": self.audit_rate,
            "trust_judge": self.trust_judge,
            "keep_text": self.keep_text,
            "alpha": self.alpha,
            "seed": self.seed,
            "share": self.share,
            "min_outcomes": self.min_outcomes,
            "max_units": self.max_units.unwrap_or(all_lines),
            "max_job_cost": self.max_job_cost,
        });
        let mut spec: PlanSpec = serde_json::from_value(keys).map_err(Failure::input)?;
        spec.outcome_window = self.outcome_window.unwrap_or(spec.outcome_window);
        Ok(spec)
    }

    /// Freezes the plan, and checks that every model can be called and has a price.
    pub(super) fn freeze(&self, spec: &PlanSpec, settings: &Settings) -> Result<Plan, Failure> {
        let mut plan = spec.freeze(NAME, self.control.clone(), rand::random()).map_err(bad_flag)?;
        settings.check_arms(spec, &plan).map_err(bad_flag)?;
        settings.check_text_key(&plan).map_err(bad_flag)?;
        plan.judged_by = settings.judged_by(&plan).map_err(bad_flag)?;
        settings.freeze_apis(&mut plan);
        let mut upstreams = self.targets().filter_map(|target| settings.upstream(target).ok());
        let Some(keyless) =
            upstreams.find(|it| it.provider.credential.is_none() && it.provider.tls.is_some())
        else {
            return Ok(plan);
        };
        let name = &keyless.provider.name;
        Err(Failure::input(match self.config.is_absent() {
            true => anyhow!("provider `{name}` has no key; export {}", key_variable(name)),
            false => {
                anyhow!("provider `{name}` has no key; set `api_key_env` in `[providers.{name}]`")
            }
        }))
    }
}

fn key_variable(provider: &str) -> String {
    format!("{}_API_KEY", provider.to_uppercase().replace(['-', '.'], "_"))
}
