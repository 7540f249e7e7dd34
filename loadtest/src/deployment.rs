//! A running gateway with the mock provider behind it, and how to reach both.

use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Request, StatusCode};
use http_body_util::Full;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Answer, Client, ClientError};

const PATIENCE: Duration = Duration::from_secs(60);

/// Plain HTTP only. It is not `Debug`, as it holds secrets.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Deployment {
    /// The gateway's base URL
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:4000/v1")]
    pub gateway: String,
    /// Its admin listener
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:4001")]
    pub admin: String,
    /// The mock provider's base URL
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:9000/v1")]
    pub mock: String,
    /// A route whose targets are all at the mock
    #[arg(long, default_value = "load")]
    pub route: String,
    #[arg(skip)]
    pub key: Option<String>,
    #[arg(skip)]
    pub admin_token: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum DeploymentError {
    #[error("{url}: {cause}")]
    Unreachable { url: String, cause: ClientError },
    #[error("{url} gave no answer within a minute")]
    Silent { url: String },
    #[error("{url} answered {status}: {body}")]
    Refused { url: String, status: StatusCode, body: String },
    #[error("{url} gave an answer that is not the expected JSON: {cause}")]
    Unreadable { url: String, cause: serde_json::Error },
    #[error("a call to route `{0}` did not reach the mock; point all its targets there")]
    NotMocked(String),
}

type Prepared = Result<Request<Full<Bytes>>, ClientError>;

async fn fetch(url: &str, request: Prepared) -> Result<Answer, DeploymentError> {
    let sending = tokio::time::timeout(PATIENCE, async { Client::new().send(request?).await });
    let url = url.to_owned();
    match sending.await {
        Ok(Ok(answer)) if answer.status.is_success() => Ok(answer),
        Ok(Ok(answer)) => {
            Err(DeploymentError::Refused { url, status: answer.status, body: answer.text() })
        }
        Ok(Err(cause)) => Err(DeploymentError::Unreachable { url, cause }),
        Err(_) => Err(DeploymentError::Silent { url }),
    }
}

async fn get(url: &str, token: Option<&String>) -> Result<Answer, DeploymentError> {
    let authorize = |request: http::request::Builder, token| {
        request.header(AUTHORIZATION, format!("Bearer {token}"))
    };
    let request = token.into_iter().fold(Request::get(url), authorize);
    fetch(url, request.body(Full::default()).map_err(Into::into)).await
}

fn read<T: DeserializeOwned>(url: String, answer: &Answer) -> Result<T, DeploymentError> {
    serde_json::from_slice(&answer.body).map_err(|cause| DeploymentError::Unreadable { url, cause })
}

impl Deployment {
    /// A POST to the clients' listener; `path` follows `/v1`.
    pub(crate) fn request(&self, path: &str, task: &str, body: &Value) -> Prepared {
        let bearer = self.key.as_ref().map(|key| format!("Bearer {key}"));
        let mut headers = vec![("x-holdgate-task", task), ("x-holdgate-agent", "loadtest")];
        headers.extend(bearer.as_deref().map(|bearer| ("authorization", bearer)));
        let url = format!("{}{path}", self.gateway.trim_end_matches('/'));
        Client::json_request(&url, &headers, body)
    }

    fn admin_url(&self, path: &str) -> String {
        format!("{}{path}", self.admin.trim_end_matches('/'))
    }

    pub(crate) async fn ask_admin<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<T, DeploymentError> {
        let url = self.admin_url(path);
        let answer = get(&url, self.admin_token.as_ref()).await?;
        read(url, &answer)
    }

    pub(crate) async fn metrics(&self) -> Result<String, DeploymentError> {
        Ok(get(&self.admin_url("/metrics"), self.admin_token.as_ref()).await?.text())
    }

    pub(crate) async fn ask_mock<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<T, DeploymentError> {
        let url = format!("{}{path}", self.mock.trim_end_matches('/').trim_end_matches("/v1"));
        let answer = get(&url, None).await?;
        read(url, &answer)
    }

    /// Makes one call and looks for it at the mock, so that a wrong route costs one call, not a run.
    pub async fn check(&self) -> Result<(), DeploymentError> {
        self.ask_mock::<Value>("/mock/totals").await?;
        let task = format!("load-check-{:016x}", rand::random::<u64>());
        let body = json!({"model": self.route, "messages": [{"role": "user", "content": task}]});
        fetch(&self.gateway, self.request("/chat/completions", &task, &body)).await?;
        let last = self.ask_mock::<Value>("/mock/last").await.unwrap_or_default();
        match last["body"].as_str().is_some_and(|body| body.contains(&task)) {
            true => Ok(()),
            false => Err(DeploymentError::NotMocked(self.route.clone())),
        }
    }
}
