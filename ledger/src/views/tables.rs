//! The tables that the views keep in segment files.

use holdgate_store::segment::Table;

/// The version of the views' layout. Raise it with any change to a table or to the state. A
/// mismatch only rebuilds the views, so this is not a released format.
pub(super) const VERSION: u32 = 13;

pub(super) const SPEND_BY_DAY: Table = Table(Table::FIRST_FREE);
pub(super) const SPEND_BY_QUARTER: Table = Table(Table::FIRST_FREE + 1);
pub(super) const SPEND_BY_CALL: Table = Table(Table::FIRST_FREE + 2);
pub(super) const AGENT_JOBS: Table = Table(Table::FIRST_FREE + 3);
pub(super) const USERS: Table = Table(Table::FIRST_FREE + 4);
pub(super) const SPEND_BY_FACET: Table = Table(Table::FIRST_FREE + 5);
