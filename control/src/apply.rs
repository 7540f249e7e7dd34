//! Changes routes and contracts for all replicas.

use std::collections::BTreeMap;

use holdgate_config::RouteSettings;
use holdgate_economics::Contract;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Control;
use crate::error::{ControlError, Result};
use crate::replicas::until_first;

/// The `[routes]` and `[contracts]` tables of a config file.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Apply {
    #[schema(value_type = Object)]
    pub routes: BTreeMap<String, RouteSettings>,
    pub contracts: BTreeMap<String, Contract>,
    /// Also stop serving the other routes, and end the other contracts that came from a file.
    pub prune: bool,
    /// Only say what would change.
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    /// One sentence each.
    pub changes: Vec<String>,
    pub dry_run: bool,
}

impl Control {
    /// All of it or nothing.
    pub async fn apply(&self, request: &Apply) -> Result<Applied> {
        if !self.ledger().is_shared() {
            return Err(ControlError::WrongState(
                "this server has no replicas, so it follows its own file; edit that and send it SIGHUP".into(),
            ));
        }
        let changes = until_first(|| async {
            let (turn, mut change) = self.begin().await;
            self.check_heard(&turn)?;
            change.apply(request)?;
            let changes = change.news.clone();
            if !request.dry_run {
                self.commit(turn, change).await?;
            }
            Ok(changes)
        })
        .await?;
        self.read_budgets().await;
        Ok(Applied { changes, dry_run: request.dry_run })
    }
}
