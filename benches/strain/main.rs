//! The server under strain: how long a rollback takes while heavy work runs, what a test with a
//! million users holds in memory, what the overview costs with very many agents or experiments,
//! and what mirroring every call does to clients. It needs Linux.
//!
//! `cargo bench --bench strain`, or with `-- rollback`, `-- users`, `-- overview` or `-- shadow` for
//! one part.

mod overview;
mod rollback;
mod server;
mod shadow;
mod users;

use anyhow::Result;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let parts: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|it| it == part);
    if is_wanted("rollback") {
        rollback::measure().await?;
    }
    if is_wanted("users") {
        users::measure().await?;
    }
    if is_wanted("overview") {
        overview::measure().await?;
    }
    if is_wanted("shadow") {
        shadow::measure().await?;
    }
    Ok(())
}
