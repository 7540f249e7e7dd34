//! Chooses the provider for a request that names no route and no provider.
//!
//! A prompt must never go to a vendor that cannot be meant, so where nothing fits there is no
//! provider, and the error says what to add.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdgate_holdout::Target;
use holdgate_protocol::{Api, Vendor};

use super::Settings;
use crate::preset::PRESETS;
use crate::provider::Provider;
use crate::source::ConfigError;

/// Whether `name` fits a pattern in which `*` stands for any text. Case is ignored.
fn fits(pattern: &str, name: &str) -> bool {
    let is_same = |left: &[u8], right: &str| left.eq_ignore_ascii_case(right.as_bytes());
    let (mut pieces, name) = (pattern.split('*'), name.as_bytes());
    let (first, last) = (pieces.next().unwrap_or_default(), pieces.next_back());
    let Some((_, mut rest)) = name.split_at_checked(first.len()).filter(|it| is_same(it.0, first))
    else {
        return false;
    };
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        let Some(at) = rest.windows(piece.len()).position(|it| is_same(it, piece)) else {
            return false;
        };
        rest = &rest[at + piece.len()..];
    }
    last.map_or(rest.is_empty(), |last| {
        rest.len().checked_sub(last.len()).is_some_and(|at| is_same(&rest[at..], last))
    })
}

impl Provider {
    /// Whether it serves only one vendor's models.
    fn is_one_vendor(&self) -> bool {
        !self.preset.models.is_empty()
    }

    fn preset_claims(&self, model: &str) -> bool {
        self.models.is_none() && self.preset.models.iter().any(|pattern| fits(pattern, model))
    }
}

/// The vendor whose API this is.
fn owner_of(api: Api) -> Vendor {
    match api {
        Api::Messages => Vendor::Anthropic,
        Api::Gemini => Vendor::Google,
        _ => Vendor::OpenAi,
    }
}

impl Settings {
    /// One of the providers for which `is_wanted` holds: the default, the only one, or the one that
    /// is named after its preset.
    fn one_provider(&self, is_wanted: impl Fn(&Provider) -> bool) -> Option<&Arc<Provider>> {
        let wanted = || self.providers.values().filter(|it| is_wanted(it));
        let only = || wanted().next().filter(|_| wanted().nth(1).is_none());
        let default = self.default_provider.as_ref().filter(|it| is_wanted(it));
        default.or_else(only).or_else(|| wanted().find(|it| it.name == it.preset.name))
    }

    fn owner_of_api(&self, api: Api) -> Option<&Arc<Provider>> {
        self.one_provider(|it| it.is_one_vendor() && it.vendor == owner_of(api))
    }

    /// The provider whose `models` has the longest pattern that `model` fits.
    fn claiming(&self, model: &str) -> Option<&Arc<Provider>> {
        let claims = self.providers.values().flat_map(|provider| {
            provider.models.iter().flatten().map(move |pattern| (provider, pattern))
        });
        let fitting = claims.filter(|(_, pattern)| fits(pattern, model));
        fitting.max_by_key(|(_, it)| (!it.contains('*'), it.len())).map(|(provider, _)| provider)
    }

    /// Where a call in `api` goes whose model is no route. An error ends a sentence that begins
    /// with the model's name.
    pub fn provider_for_model(&self, model: &str, api: Api) -> Result<&Arc<Provider>, String> {
        let default = self.default_provider.as_ref();
        // A default that serves many vendors was chosen for all models.
        let catch_all = default.filter(|it| !it.is_one_vendor() && api.is_served_by(&it.apis));
        // It yields to a model's own vendor where the call would have to be translated for it.
        let first_choice = self.claiming(model).or(catch_all.filter(|it| api.is_among(&it.apis)));
        let vendor = || self.one_provider(|it| it.preset_claims(model));
        if let Some(provider) = first_choice.or_else(vendor).or(catch_all) {
            return Ok(provider);
        }
        let maker = PRESETS.iter().find(|it| it.models.iter().any(|pattern| fits(pattern, model)));
        let speaks_it = default.filter(|it| api.is_among(&it.apis));
        // Nearly every vendor speaks OpenAI's APIs, so those do not show whom a client means.
        let by_its_api = || self.owner_of_api(api).filter(|_| owner_of(api) != Vendor::OpenAi);
        match (maker, default) {
            (Some(maker), Some(default))
                if default.is_one_vendor() && default.preset.name != maker.name =>
            {
                Err(format!(
                    "is no route, and no provider claims it, so it is not sent to `{}`; add \
                     `[providers.{}]`, or list it in the `models` of the provider that serves it",
                    default.name, maker.name
                ))
            }
            _ => speaks_it.or_else(by_its_api).or(default).ok_or_else(|| {
                "is no route, no provider claims it in `models`, and `server.default_provider` is \
                 not set; write `provider/model`"
                    .into()
            }),
        }
    }

    /// Like [`Self::provider_for_model`], for a client that was written for Azure.
    pub fn provider_for_deployment(&self, name: &str, api: Api) -> Result<&Arc<Provider>, String> {
        let proxy = || self.provider_for_model(name, api).ok().filter(|it| !it.is_one_vendor());
        let azure = || self.one_provider(Provider::is_azure);
        self.claiming(name).or_else(azure).or_else(proxy).ok_or_else(|| {
            "is one of Azure's deployments; add `[providers.azure]` with its `base_url`".into()
        })
    }

    /// The provider of a call that is on no route, and the model as that provider calls it.
    pub fn destination<'a>(
        &self,
        model: &'a str,
        api: Api,
        is_for_azure: bool,
    ) -> Result<(&Arc<Provider>, &'a str), String> {
        if let Some((provider, model)) = model.split_once('/')
            && let Some(provider) = self.providers.get(provider)
        {
            return Ok((provider, model));
        }
        let provider = match is_for_azure {
            true => self.provider_for_deployment(model, api),
            false => self.provider_for_model(model, api),
        };
        Ok((provider?, model))
    }

    /// Every target that a call which names `model` can reach if that is no route, in any API.
    pub fn destinations(&self, model: &str) -> Vec<Target> {
        let ways = Api::ALL.iter().flat_map(|api| [(*api, false), (*api, true)]);
        let found = ways.filter_map(|(api, azure)| self.destination(model, api, azure).ok());
        let names: BTreeSet<_> = found.map(|(it, model)| format!("{}/{model}", it.name)).collect();
        names.iter().map(|name| Target::new(name)).collect()
    }

    /// Where a request goes that is not read, such as an upload, from a client of `api`.
    pub fn provider_for_api(&self, api: Api) -> Option<&Arc<Provider>> {
        let default = self.default_provider.as_ref();
        let may_be_meant =
            |it: &&Arc<Provider>| !it.is_one_vendor() || owner_of(api) == Vendor::OpenAi;
        let speaks_it = default.filter(|it| api.is_among(&it.apis));
        speaks_it.or_else(|| self.owner_of_api(api)).or(default.filter(may_be_meant))
    }

    pub(super) fn check_claims(&self) -> Result<(), ConfigError> {
        let mut claimed = std::collections::BTreeMap::new();
        for (name, provider) in &self.providers {
            for pattern in provider.models.iter().flatten() {
                if let Some(other) =
                    claimed.insert(pattern.to_lowercase(), name).filter(|it| *it != name)
                {
                    let message =
                        format!("providers `{other}` and `{name}` both claim `{pattern}`");
                    return Err(self.error(&["providers", name, "models"], message));
                }
            }
        }
        Ok(())
    }
}
