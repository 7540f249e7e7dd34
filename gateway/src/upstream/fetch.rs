//! One request on a connection of its own, for webhooks and commands.

use std::future::poll_fn;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use holdgate_config::client_tls;
use http::{HeaderValue, Request, Response};
use http_body_util::Either;

use super::connection::Connection;
use super::{SendFailure, root_cause};
use crate::BoxError;

const MOST_BYTES: usize = 2 << 30;

/// Why a request failed. The text never holds the URL, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FetchError(String);

/// Sends `request`, which has a full URL, and reads the whole reply within `patience`. `ca_file` is
/// trusted beside the system's roots.
pub async fn fetch(
    request: Request<Bytes>,
    ca_file: Option<&Path>,
    patience: Duration,
) -> Result<Response<Vec<u8>>, FetchError> {
    match tokio::time::timeout(patience, exchange(request, ca_file)).await {
        Ok(result) => result.map_err(|error| FetchError(root_cause(&*error))),
        Err(_) => Err(FetchError(format!("no answer within {} s", patience.as_secs()))),
    }
}

async fn exchange(
    request: Request<Bytes>,
    ca_file: Option<&Path>,
) -> Result<Response<Vec<u8>>, BoxError> {
    let url = request.uri().clone();
    let tls = match url.scheme_str() {
        Some("http") => None,
        Some("https") => Some(Arc::new(client_tls(ca_file)?)),
        _ => return Err("the URL must start with http:// or https://".into()),
    };
    let host = HeaderValue::from_str(url.authority().ok_or("the URL has no host")?.as_str())?;
    let connection = Connection::open(&url, tls.as_ref()).await?;
    let request = &mut request.map(|body| Either::Left(body.into()));
    let reply = connection.send(&url, &host, request).await.map_err(|failure| match failure {
        SendFailure::Unsent(error) | SendFailure::Declined(error) | SendFailure::Broken(error) => {
            error
        }
        SendFailure::UploadCut => "the request broke off".into(),
    })?;
    let ((head, mut body), mut whole) = (reply.into_parts(), Vec::new());
    while let Some(data) = poll_fn(|cx| body.poll_data(cx)).await {
        whole.extend_from_slice(&data?);
        if whole.len() > MOST_BYTES {
            return Err("the answer is larger than 2 GiB".into());
        }
    }
    Ok(Response::from_parts(head, whole))
}
