//! The admin API, as commands call it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use holdgate_admin::{COMMAND_LINE, ErrorBody};
use holdgate_config::AdminAccess;
use holdgate_gateway::fetch;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{Method, Request, Response, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::{ConfigArg, env};
use crate::{Failure, output};

/// The request timeout, which is long because a decision record of a million units takes a while.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub(crate) struct RemoteArgs {
    /// The server's admin listener [default: from the config file]
    #[arg(long, global = true, value_name = "URL")]
    admin: Option<String>,
    #[command(flatten)]
    pub(crate) config: ConfigArg,
    /// Print JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

pub(crate) struct Remote {
    url: String,
    token: Option<SecretString>,
    certificate: Option<PathBuf>,
}

/// The body of a successful answer.
pub(crate) struct Answer(pub(crate) Vec<u8>);

/// `/api/COLLECTION/NAME`, with the name escaped.
pub(crate) fn path_of(collection: &str, name: &str) -> String {
    format!("/api/{collection}/{}", utf8_percent_encode(name, NON_ALPHANUMERIC))
}

pub(crate) fn with_query(path: &str, query: impl Serialize) -> Result<String, Failure> {
    Ok(format!("{path}?{}", serde_urlencoded::to_string(query)?))
}

impl RemoteArgs {
    pub(crate) fn connect(&self) -> Result<Remote, Failure> {
        let access = self.config.read().and_then(|file| file.admin_access(&env));
        let AdminAccess { url, token, certificate } = match (access, &self.admin) {
            (Ok(access), _) => access,
            (Err(error), None) => return Err(Failure::input(error)),
            // A half-edited file must not stand between an operator and a rollback.
            (Err(error), Some(url)) => {
                output::notice(format_args!("warning: {error}"));
                let token = env("HOLDGATE_ADMIN_TOKEN").map(Into::into);
                AdminAccess { url: url.clone(), token, certificate: None }
            }
        };
        Ok(Remote::new(self.admin.as_deref().unwrap_or(&url), token, certificate))
    }

    /// The file to work from directly, unless `--admin` names a server.
    pub(crate) fn local_config(&self) -> Option<&ConfigArg> {
        self.admin.is_none().then_some(&self.config)
    }

    pub(crate) fn report<T: DeserializeOwned>(
        &self,
        answer: &Answer,
        describe: impl FnOnce(&T) -> String,
    ) -> Result<(), Failure> {
        if self.json {
            output::print_json(&answer.parse::<Value>()?)?;
        } else {
            output::print(describe(&answer.parse()?));
        }
        Ok(())
    }
}

impl Answer {
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        Ok(serde_json::from_slice(&self.0)
            .context("the answer is not from holdgate's admin API")?)
    }
}

impl Remote {
    pub(crate) fn new(
        url: &str,
        token: Option<SecretString>,
        certificate: Option<PathBuf>,
    ) -> Self {
        let scheme = if url.contains("://") { "" } else { "http://" };
        Self { url: format!("{scheme}{}", url.trim_end_matches('/')), token, certificate }
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Answer, Failure> {
        self.send(Method::GET, path, Vec::new()).await
    }

    pub(crate) async fn put(&self, path: &str, body: &impl Serialize) -> Result<Answer, Failure> {
        self.send(Method::PUT, path, serde_json::to_vec(body)?).await
    }

    pub(crate) async fn post(&self, path: &str, body: &impl Serialize) -> Result<Answer, Failure> {
        self.send(Method::POST, path, serde_json::to_vec(body)?).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<Answer, Failure> {
        self.send(Method::DELETE, path, Vec::new()).await
    }

    /// Like [`Self::get`], for something that need not exist.
    pub(crate) async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Failure> {
        match self.exchange(Method::GET, path, Vec::new()).await? {
            reply if reply.status() == StatusCode::NOT_FOUND => Ok(None),
            reply => self.answer_in(reply)?.parse().map(Some),
        }
    }

    async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Answer, Failure> {
        self.answer_in(self.exchange(method, path, body).await?)
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Response<Vec<u8>>, Failure> {
        let url = &self.url;
        let mut request = Request::builder().method(method).uri(format!("{url}{path}"));
        request = request.header(USER_AGENT, COMMAND_LINE);
        if let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.expose_secret()));
        }
        let request = request.header(CONTENT_TYPE, "application/json").body(Bytes::from(body));
        let request = request.map_err(|error| {
            Failure::input(anyhow!("`{url}` is no URL such as http://127.0.0.1:4001: {error}"))
        })?;
        let reply =
            fetch(request, self.certificate.as_deref(), PATIENCE).await.map_err(|error| {
                anyhow!(
                    "cannot reach {url}: {error}; start `holdgate serve`, or pass `--admin URL`"
                )
            })?;
        Ok(reply)
    }

    fn answer_in(&self, reply: Response<Vec<u8>>) -> Result<Answer, Failure> {
        let (url, status) = (&self.url, reply.status());
        if status.is_success() {
            return Ok(Answer(reply.into_body()));
        }
        let problem = serde_json::from_slice(reply.body()).map(|it: ErrorBody| it.error.message);
        let problem = anyhow!(problem.unwrap_or_else(|_| format!("{url} answered {status}")));
        Err(match status {
            StatusCode::UNAUTHORIZED => Failure::failed(anyhow!(
                "{url} refused the token; export the admin listener's as HOLDGATE_ADMIN_TOKEN, or \
                 as the variable that `server.admin_token_env` names"
            )),
            StatusCode::UNPROCESSABLE_ENTITY => Failure::input(problem),
            _ => Failure::failed(problem),
        })
    }
}
