//! Checks a target against a route's recent calls, before it is tested or promoted.

use std::sync::Arc;

use holdgate_holdout::Target;
use holdgate_registry::Result;

use crate::Reports;

/// Something that would keep a target from answering a route's calls.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Obstacle {
    pub kind: ObstacleKind,
    /// What would fail and what to do about it, in whole sentences.
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ObstacleKind {
    /// It can take none of the APIs that the route is called in.
    EveryApi,
    SomeApis,
    /// Its provider would get no key. One that trusts its network needs none, so this only warns.
    NoKey,
}

impl Reports {
    /// What stands in the way of `targets` on `route`, for all agents or for `agents`.
    pub async fn obstacles(
        &self,
        route: &str,
        agents: Option<&[String]>,
        targets: Vec<&Target>,
    ) -> Result<Vec<Obstacle>> {
        let (name, agents) = (route.to_owned(), agents.map(<[_]>::to_vec));
        let recent =
            self.ledger.query(move |it| Ok(it.recent_apis(&name, agents.as_deref()))).await?;
        let names = recent.iter().map(|endpoint| serde_json::json!(endpoint));
        let names: Vec<String> = names.filter_map(|it| it.as_str().map(Into::into)).collect();
        let home = self.registry.routes.get(route).map(|it| &it.current.home);
        let home = home.and_then(|home| self.settings.upstream(home).ok());
        let mut obstacles = Vec::new();
        for upstream in targets.into_iter().filter_map(|it| self.settings.upstream(it).ok()) {
            let (model, provider) = (&upstream.target.model, &upstream.provider);
            let unserved: Vec<_> =
                names.iter().filter(|api| !upstream.serves(api)).cloned().collect();
            if !unserved.is_empty() {
                let spoken: Vec<_> = upstream.apis.iter().map(|api| api.name()).collect();
                let is_all = unserved.len() == names.len();
                obstacles.push(Obstacle {
                    kind: if is_all { ObstacleKind::EveryApi } else { ObstacleKind::SomeApis },
                    summary: format!(
                        "Route `{route}` had `{}` calls in the last week, which `{model}` would \
                         fail: it speaks `{}`, and they cannot be translated. Choose another \
                         target, or give those calls a route of their own.",
                        unserved.join("` and `"),
                        spoken.join("` and `"),
                    ),
                });
            }
            let is_home = home.as_ref().is_none_or(|it| Arc::ptr_eq(&it.provider, provider));
            if provider.lacks_a_key() && !is_home {
                let summary = format!(
                    "Provider `{}` has no `api_key_env`, and clients' own keys are never sent to \
                     another provider, so `{model}` would get no key.",
                    provider.name
                );
                obstacles.push(Obstacle { kind: ObstacleKind::NoKey, summary });
            }
        }
        Ok(obstacles)
    }
}
