//! `holdgate keys`: lists, makes, changes, rotates and revokes client keys.

use anyhow::anyhow;
use holdgate_control::{Access, KeyChanged};
use holdgate_holdout::Span;
use holdgate_holdout::describe::dollars;
use holdgate_reports::KeyView;
use serde_json::{Value, json};

use crate::Failure;
use crate::assignment::{Assignment, assign};
use crate::output::{self, notes, table, time};
use crate::remote::{Answer, RemoteArgs, path_of};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    remote: RemoteArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the keys. This is the default
    List {
        /// Also list the revoked ones
        #[arg(long)]
        all: bool,
    },
    /// Make a key, and print it once
    Create {
        /// Whose key it is. Spend is shown under this name
        name: String,
        /// Its settings, as in the file: `tags.team=search spend_limit.usd=50 spend_limit.period=30d`
        #[arg(value_name = "KEY=VALUE")]
        assignments: Vec<Assignment>,
        /// With the first key, refuse every call that has none
        #[arg(long, conflicts_with = "keep_open")]
        close: bool,
        /// With the first key, go on serving calls that have none, until `holdgate keys close`
        #[arg(long)]
        keep_open: bool,
    },
    /// Change some of a key's limits and tags
    Set {
        /// The key's name
        name: String,
        /// The settings to change, as in the file. `KEY=` removes one
        #[arg(value_name = "KEY=VALUE", required = true)]
        assignments: Vec<Assignment>,
    },
    /// Give a name a new key, and print it once
    Rotate {
        /// The key's name
        name: String,
        /// How long the earlier key goes on working, from 0s to 30d [default: 1d]
        #[arg(long, value_name = "TIME")]
        overlap: Option<Span>,
    },
    /// Refuse a key from now on
    Revoke {
        /// The key's name
        name: String,
    },
    /// Refuse every call that has no key
    Close,
    /// Serve calls that have no key, too
    Open,
}

pub(crate) async fn run(Args { action, remote }: Args) -> Result<(), Failure> {
    let server = remote.connect()?;
    match action.unwrap_or(Action::List { all: false }) {
        Action::List { all } => {
            let access = server.get("/api/access").await?.parse()?;
            let keys = server.get(&format!("/api/keys?all={all}")).await?;
            remote.report(&keys, |keys: &Vec<_>| {
                format!("{}\n\n{}", describe(keys), describe_access(&access))
            })
        }
        Action::Create { name, assignments, close, keep_open } => {
            check_closing(&server.get("/api/access").await?.parse()?, close, keep_open)?;
            let mut request = assign(Value::Null, &assignments);
            request.extend([("name".into(), name.into()), ("keep_open".into(), keep_open.into())]);
            show_key(&remote, &server.post("/api/keys", &request).await?)
        }
        Action::Set { name, assignments } => {
            let path = path_of("keys", &name);
            let known: KeyView = server.get(&path).await?.parse()?;
            let mut request = assign(json!(known.settings), &assignments);
            request.insert("if_version".into(), known.version.into());
            remote.report(&server.put(&path, &request).await?, |it: &KeyChanged| {
                describe(std::slice::from_ref(&it.view)) + &notes(&it.notices)
            })
        }
        Action::Rotate { name, overlap } => {
            let path = format!("{}/rotate", path_of("keys", &name));
            show_key(&remote, &server.post(&path, &json!({"overlap": overlap})).await?)
        }
        Action::Revoke { name } => {
            remote.report(&server.delete(&path_of("keys", &name)).await?, |it: &KeyChanged| {
                let revoked = || format!("Key `{}` is revoked.", it.view.name);
                it.warning.clone().unwrap_or_else(revoked) + &notes(&it.notices)
            })
        }
        action @ (Action::Close | Action::Open) => {
            let key_required = matches!(action, Action::Close);
            let before: Access = server.get("/api/access").await?.parse()?;
            let answer = server.put("/api/access", &json!({"key_required": key_required})).await?;
            remote.report(&answer, |now: &Access| match before.key_required == key_required {
                true => describe_access(now).into(),
                false => before.if_changed.join("\n"),
            })
        }
    }
}

/// Closing the gateway stops every client that has no key yet, so it takes a flag.
fn check_closing(access: &Access, close: bool, keep_open: bool) -> Result<(), Failure> {
    if access.first_key_closes && !close && !keep_open {
        return Err(Failure::input(anyhow!(
            "this would be the first key; add `--keep-open` to go on serving calls without one, or \
             `--close`.\nWith `--close`:{}",
            notes(&access.if_changed)
        )));
    }
    if close && !access.key_required && !access.first_key_closes {
        return Err(Failure::input(anyhow!(
            "the gateway was left open on purpose, so no new key closes it; leave out `--close`, \
             and run `holdgate keys close`"
        )));
    }
    Ok(())
}

/// Only the key goes to stdout, so that a script can take it.
fn show_key(remote: &RemoteArgs, answer: &Answer) -> Result<(), Failure> {
    remote.report(answer, |it: &KeyChanged| {
        let (name, notes) = (&it.view.name, notes(&it.notices));
        output::notice(format_args!("Copy the key of `{name}` now; it is shown only once.{notes}"));
        it.key.clone().unwrap_or_default()
    })
}

fn describe_access(access: &Access) -> &'static str {
    match access.key_required {
        true => "The gateway is closed: every call needs a key.",
        false => "The gateway is open: it serves calls that have no key.",
    }
}

fn describe(keys: &[KeyView]) -> String {
    if keys.is_empty() {
        return "There are no keys. `holdgate keys create NAME` makes one.".into();
    }
    let rows = keys.iter().map(|key| {
        let state = match (key.revoked, key.in_file, key.overlap_until) {
            (true, ..) => "revoked".into(),
            (_, true, _) => "in the file".into(),
            (.., Some(end)) => format!("overlap until {}", time(end)),
            _ => "active".into(),
        };
        let settings = &key.settings;
        let spend = settings.spend_limit.map(|it| {
            format!("{} of {} in {}", dollars(key.used_usd), dollars(Some(it.usd)), it.period)
        });
        let rate = settings.rate_limit.map(|it| format!("{} in {}", it.calls, it.period));
        let routes = settings.routes.as_ref().map_or("all".into(), |it| it.join(", "));
        let changed = key.changed.map(|it| format!("{} {}", time(it.at), it.door));
        let tags = Some(settings.tags.to_string()).filter(|it| !it.is_empty());
        let optional = [spend, rate, settings.agent.clone(), tags, changed];
        let optional = optional.map(|it| it.unwrap_or_else(|| "-".into()));
        [key.name.clone(), state, routes].into_iter().chain(optional).collect()
    });
    table(&["key", "state", "routes", "spend", "rate limit", "agent", "tags", "changed"], rows)
}
