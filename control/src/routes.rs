//! The actions that make, change and delete a route.

use holdgate_config::RouteSettings;
use holdgate_registry::Result;
use holdgate_reports::RouteView;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::change::{Change, check_version};
use crate::service::Control;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RouteChanged {
    #[serde(flatten)]
    pub route: RouteView,
    pub changed: bool,
    /// What else follows from the change, one sentence each.
    pub notices: Vec<String>,
}

impl Control {
    /// Makes a route, or replaces its settings. An `if_version` of 0 only makes one.
    pub async fn set_route(
        &self,
        name: &str,
        settings: &RouteSettings,
        if_version: Option<u32>,
    ) -> Result<RouteChanged> {
        self.change_route(name, if_version, |change| change.set_route(name, settings)).await
    }

    pub async fn delete_route(&self, name: &str, if_version: Option<u32>) -> Result<RouteChanged> {
        self.change_route(name, if_version, |change| change.delete_route(name)).await
    }

    /// What would follow from deleting the route, or why it cannot be deleted.
    pub fn preview_route_deletion(&self, name: &str) -> Result<Vec<String>> {
        let mut draft = self.writer.draft();
        draft.delete_route(name).map(|()| draft.warnings)
    }

    async fn change_route(
        &self,
        name: &str,
        if_version: Option<u32>,
        draw: impl Fn(&mut Change) -> Result<()>,
    ) -> Result<RouteChanged> {
        self.edit(|change| {
            check_version(&format!("route `{name}`"), change.registry.version(name), if_version)?;
            draw(change)?;
            Ok(RouteChanged {
                route: RouteView::new(&change.registry, name)?,
                changed: !change.events.is_empty(),
                notices: change.warnings.clone(),
            })
        })
        .await
    }
}
