//! Where a change came from. These types are part of the stored decisions.

use holdgate_config::RouteSettings;
use holdgate_economics::displayed_as_in_json;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The way by which a change came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Door {
    /// The config file, at a start or a reload.
    File,
    Api,
    CommandLine,
    Dashboard,
    /// holdgate acted by itself, as on a verdict.
    Holdgate,
    /// A door that a later release has added.
    #[serde(other)]
    Other,
}

impl Door {
    /// Names the door as the end of a sentence, such as `from the command line`.
    pub fn describe(self) -> &'static str {
        match self {
            Self::File => "from the file",
            Self::Api => "through the API",
            Self::CommandLine => "from the command line",
            Self::Dashboard => "on the dashboard",
            Self::Holdgate => "by holdgate itself",
            Self::Other => "in another way",
        }
    }
}

/// When a change was made, and through which door.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Origin {
    pub at: Timestamp,
    pub door: Door,
}

impl Origin {
    pub fn new(at: Timestamp, door: Door) -> Self {
        Self { at, door }
    }
}

/// Marks a route that was made, changed or deleted outside the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Edit {
    /// What the file last said of the route. It counts again only once it says something else.
    pub in_file: Option<RouteSettings>,
}

impl Edit {
    /// The mark for a route with these `settings`, or `None` if the file says the same.
    pub fn over(in_file: Option<&RouteSettings>, settings: Option<&RouteSettings>) -> Option<Self> {
        (in_file != settings).then(|| Self { in_file: in_file.cloned() })
    }
}

displayed_as_in_json!(Door);
