//! A file that has passed every check that needs no ledger. Only this can be served.

mod destination;
mod judges;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use foldhash::HashMap;
use holdgate_economics::Contract;
use holdgate_holdout::plan::{Plan, PlanSpec};
use holdgate_holdout::{PlanError, Target};
use holdgate_pricing::{Price, PriceBook};
use holdgate_protocol::Api;
use jiff::Timestamp;

use crate::file::ConfigFile;
use crate::judge::Judge;
use crate::key::{ClientKey, KeyDigest};
use crate::preset::{CUSTOM, WITHOUT_A_FILE};
use crate::provider::{Provider, RawProvider};
use crate::route::RouteSettings;
use crate::server::Server;
use crate::source::{ConfigError, Env, Source, did_you_mean};
use crate::upstream::Upstream;
use crate::webhook::Webhook;

const MAX_FALLBACKS: usize = 8;

#[derive(Debug)]
pub struct Settings {
    pub server: Server,
    pub providers: BTreeMap<String, Arc<Provider>>,
    pub default_provider: Option<Arc<Provider>>,
    pub prices: PriceBook,
    /// The file's own keys. [`crate::Keyring`] has all that are in force.
    pub keys: HashMap<KeyDigest, ClientKey>,
    pub routes: BTreeMap<String, RouteSettings>,
    pub experiments: BTreeMap<String, PlanSpec>,
    pub contracts: BTreeMap<String, Contract>,
    pub judges: BTreeMap<String, Arc<Judge>>,
    pub webhooks: BTreeMap<String, Webhook>,
    /// What is allowed, but probably not meant.
    pub warnings: Vec<String>,
    /// The API in which holdgate makes its own calls to each provider, by the provider's name.
    apis: BTreeMap<String, Api>,
    /// Whether the providers are the three that a file without any gets.
    names_no_provider: bool,
    requires_a_key: bool,
    pub(crate) source: Source,
}

impl ConfigFile {
    pub fn settings(self, env: Env<'_>) -> Result<Settings, ConfigError> {
        let prices = self.price_book()?;
        let contracts = self.contracts()?.clone();
        let Self { source, mut tables } = self;
        let names_no_provider = tables.providers.is_empty();
        if names_no_provider {
            tables.providers.extend(WITHOUT_A_FILE.map(|it| (it.into(), RawProvider::default())));
        }
        let requires_a_key = tables.server.require_key || !tables.keys.is_empty();
        let mut settings = Settings {
            server: tables.server.check(&source, env, requires_a_key)?,
            providers: BTreeMap::new(),
            default_provider: None,
            prices,
            keys: HashMap::default(),
            routes: tables.routes,
            experiments: tables.experiments,
            contracts,
            judges: BTreeMap::new(),
            webhooks: BTreeMap::new(),
            warnings: Vec::new(),
            apis: BTreeMap::new(),
            names_no_provider,
            requires_a_key,
            source,
        };
        for (name, raw) in &tables.providers {
            let (provider, api) =
                raw.check(name, &settings.source, env, settings.prices.catalog())?;
            settings.prices.add_provider(name, provider.catalog_id.as_deref());
            settings.apis.insert(name.clone(), api);
            settings.providers.insert(name.clone(), Arc::new(provider));
        }
        settings.default_provider = match &tables.server.default_provider {
            Some(name) => Some(Arc::clone(
                settings
                    .provider(name)
                    .map_err(|problem| settings.error(&["server", "default_provider"], problem))?,
            )),
            None if names_no_provider => settings.providers.get(WITHOUT_A_FILE[0]).cloned(),
            None => {
                settings.providers.values().next().filter(|_| tables.providers.len() == 1).cloned()
            }
        };
        for (name, raw) in &tables.keys {
            settings.add_key(raw.check(name, &settings.source, env)?)?;
        }
        for (name, raw) in &tables.webhooks {
            settings.webhooks.insert(name.clone(), raw.check(name, &settings.source, env)?);
        }
        settings.check_prices(&tables.prices)?;
        settings.check_claims()?;
        settings.check_routes()?;
        for (name, raw) in tables.judges {
            let judge = judges::check(raw, &name, &settings)?;
            settings.judges.insert(name, judge.into());
        }
        settings.check_experiments()?;
        settings.warn_of_surprises();
        Ok(settings)
    }
}

impl Settings {
    /// An error at the line of a key path, such as `["routes", "support", "model"]`.
    pub fn error(&self, keys: &[&str], message: impl Display) -> ConfigError {
        self.source.error(keys, message)
    }

    pub fn plan_error(&self, name: &str, error: &PlanError) -> ConfigError {
        self.error(&["experiments", name, error.key], format!("experiment `{name}`: {error}"))
    }

    /// Whether replicas with other files may share this server's ledger.
    pub fn is_shared(&self) -> bool {
        self.server.database_url.is_some()
    }

    /// Whether the file has keys or `server.require_key`, so that no call is served without one.
    pub fn requires_a_key(&self) -> bool {
        self.requires_a_key
    }

    /// The providers that clients reach with their own keys, which holdgate's would replace.
    pub fn providers_without_a_key(&self) -> impl Iterator<Item = &Arc<Provider>> {
        (self.providers.values())
            .filter(|it| it.credential.is_none() && it.tls.is_some())
            .filter(|it| !self.names_no_provider || it.name == WITHOUT_A_FILE[0])
    }

    fn provider(&self, name: &str) -> Result<&Arc<Provider>, String> {
        self.providers.get(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.providers.keys().map(String::as_str));
            format!("there is no provider `{name}`; add `[providers.{name}]`, or {hint}")
        })
    }

    /// The API in which holdgate makes its own calls to a provider.
    pub fn api_of(&self, provider: &Provider) -> Api {
        self.apis.get(&provider.name).copied().unwrap_or(Api::Chat)
    }

    fn provider_of(&self, target: &Target) -> Result<Arc<Provider>, String> {
        let is_an_api = |name: &String| CUSTOM.apis.iter().any(|api| api.name() == name);
        if let Some(name) = target.api.as_ref().filter(|name| !is_an_api(name)) {
            let hint = did_you_mean(name, CUSTOM.apis.iter().map(|api| api.name()));
            return Err(format!("the `api` of `{}` is unknown; {hint}", target.model));
        }
        self.provider(target.split().0).cloned()
    }

    pub fn upstream(&self, target: &Target) -> Result<Arc<Upstream>, String> {
        Ok(Arc::new(Upstream::new(self.provider_of(target)?, target.clone())))
    }

    /// One of a plan's targets, called the way that it was when the plan was frozen. Otherwise an
    /// upgrade or a reload could change what an arm is in the middle of its test.
    pub fn upstream_in(&self, plan: &Plan, target: &Target) -> Result<Arc<Upstream>, String> {
        let (provider, target) = (self.provider_of(target)?, target.clone());
        Ok(Arc::new(match plan.apis.as_ref().and_then(|apis| apis.get(&provider.name)) {
            Some(names) => Upstream::speaking(
                provider,
                target,
                names.iter().filter_map(|it| Api::named(it)).collect(),
            ),
            None => Upstream::new(provider, target).taking_requests_as_written(),
        }))
    }

    /// Notes in a new plan which APIs its arms' providers speak.
    pub fn freeze_apis(&self, plan: &mut Plan) {
        let providers = plan.arms().filter_map(|(_, target)| self.providers.get(target.split().0));
        let names =
            |provider: &Provider| provider.apis.iter().map(|api| api.name().into()).collect();
        plan.apis = Some(providers.map(|it| (it.name.clone(), names(it))).collect());
    }

    /// The price of a call to `target` (`provider/model`) whose reply named `reply_model`.
    pub fn price(&self, target: &str, reply_model: Option<&str>, at: Timestamp) -> Option<&Price> {
        self.prices.of_target(target, reply_model, at)
    }

    pub fn has_price(&self, target: &Target) -> bool {
        self.price(&target.model, None, Timestamp::now()).is_some()
    }

    pub fn route(&self, name: &str) -> Result<&RouteSettings, String> {
        self.routes.get(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.routes.keys().map(String::as_str));
            format!("there is no route `{name}`; {hint}")
        })
    }

    /// Checks that every arm can be reached and has a price.
    pub fn check_arms(&self, spec: &PlanSpec, plan: &Plan) -> Result<(), PlanError> {
        let candidates_key = spec.arms()?.0;
        for (index, (_, target)) in plan.arms().enumerate() {
            let key = if index == 0 { "route" } else { candidates_key };
            let problem = match self.upstream(target) {
                Err(problem) => format!("is not usable: {problem}"),
                Ok(_) if self.has_price(target) => continue,
                Ok(_) => format!(
                    "leads to `{0}`, which has no price; add one under `[prices.\"{0}\"]`",
                    target.model
                ),
            };
            return Err(PlanError { key, problem });
        }
        Ok(())
    }

    /// Checks that a plan which keeps pairs for people has a key to encrypt them with.
    pub fn check_text_key(&self, plan: &Plan) -> Result<(), PlanError> {
        match plan.needs_people() && self.server.text_key.is_none() {
            true => Err(PlanError {
                key: "differences",
                problem: "keeps pairs for people to review, and those are encrypted; export \
                          HOLDGATE_TEXT_KEY (or name a variable in `server.text_key_env`) with a \
                          secret of at least 32 bytes, as from `openssl rand -hex 32`"
                    .into(),
            }),
            false => Ok(()),
        }
    }

    fn add_key(&mut self, (digest, key): (KeyDigest, ClientKey)) -> Result<(), ConfigError> {
        for route in key.routes.iter().flatten() {
            let at = ["keys", &key.name, "routes"];
            self.route(route).map_err(|problem| self.error(&at, problem))?;
        }
        if let Some(other) = self.keys.get(&digest) {
            let message = format!("keys `{}` and `{}` have the same value", other.name, key.name);
            return Err(self.error(&["keys", &key.name, "key_env"], message));
        }
        self.keys.insert(digest, key);
        Ok(())
    }

    fn check_prices(&self, prices: &BTreeMap<String, Price>) -> Result<(), ConfigError> {
        match prices.iter().find(|(_, price)| **price == Price::default()) {
            Some((name, _)) => Err(self.error(
                &["prices", name],
                "this table has no price; set `input` and `output`, in USD per million tokens",
            )),
            None => Ok(()),
        }
    }

    /// Checks a route against the providers. An error gives the key that is wrong, and why.
    pub fn check_route(&self, name: &str, route: &RouteSettings) -> Result<(), (&str, String)> {
        if !(1..=Target::MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
            return Err(("", "a route's name is 1 to 256 bytes of printable text".into()));
        }
        if name.contains('*') {
            let problem = format!(
                "a route's name is one model's, and no pattern; to send all such models to one \
                 provider, write `models = [\"{name}\"]` in its `[providers]` table"
            );
            return Err(("", problem));
        }
        if route.fallbacks.is_empty() && !route.fallback_on.is_empty() {
            return Err(("fallback_on", "`fallback_on` needs `fallbacks` to go to".into()));
        }
        if route.fallbacks.len() > MAX_FALLBACKS {
            return Err(("fallbacks", "a route has at most 8 fallbacks".into()));
        }
        self.upstream(&route.model).map_err(|problem| ("model", problem))?;
        for fallback in &route.fallbacks {
            self.upstream(fallback).map_err(|problem| ("fallbacks", problem))?;
        }
        Ok(())
    }

    fn check_routes(&self) -> Result<(), ConfigError> {
        self.routes.iter().try_for_each(|(name, route)| {
            let checked = self.check_route(name, route);
            checked.map_err(|(key, problem)| self.error(&["routes", name, key], problem))
        })
    }

    /// Whether a plan may start depends on the ledger too, so its arms are checked when it does.
    fn check_experiments(&self) -> Result<(), ConfigError> {
        for (name, spec) in &self.experiments {
            let at = ["experiments", name, "route"];
            let route = self.route(&spec.route).map_err(|problem| self.error(&at, problem))?;
            spec.freeze(name, route.model.clone(), 0)
                .map_err(|error| self.plan_error(name, &error))?;
        }
        Ok(())
    }

    fn warn_of_surprises(&mut self) {
        let targets =
            self.routes.values().flat_map(|it| [&it.model].into_iter().chain(&it.fallbacks));
        let unpriced = targets.filter(|target| !self.has_price(target)).map(|target| {
            format!(
                "`{0}` has no price, so its calls' cost is unknown unless the provider reports it; \
                 add `[prices.\"{0}\"]`",
                target.model
            )
        });
        let keyless = (self.providers_without_a_key())
            .filter(|_| self.requires_a_key)
            .map(|provider| {
                format!(
                    "provider `{}` has no `api_key_env`, and holdgate's own keys are never forwarded",
                    provider.name
                )
            });
        let unbounded = (self.keys.values())
            .filter(|key| key.spend_limit.is_some() && key.routes.is_none())
            .map(|key| {
                format!(
                    "key `{}` has a `spend_limit` but no `routes`, so it can reach unpriced models \
                     and unmetered paths, which the limit does not count",
                    key.name
                )
            });
        let uses_the_catalog = self.providers.values().any(|it| it.catalog_id.is_some());
        let old = self.prices.catalog().age_warning(Timestamp::now()).filter(|_| uses_the_catalog);
        self.warnings = unpriced.chain(keyless).chain(unbounded).chain(old).collect();
        self.warnings.sort();
        self.warnings.dedup();
    }
}
