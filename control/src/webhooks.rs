//! Sends announcements as Standard Webhooks, at least once each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use holdgate_config::{Settings, Webhook};
use holdgate_registry::{Announcement, Decision};
use http::{Request, Response, StatusCode, header};
use jiff::fmt::rfc2822;
use jiff::{SignedDuration, Timestamp};
use secrecy::ExposeSecret;
use sha2::Sha256;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::writer::Writer;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(72);
const GONE: &str = "its receiver has answered 410 Gone; it gets no more until the file is reloaded";

fn signature(key: &[u8], id: &str, seconds: i64, body: &str) -> Option<String> {
    let mac = Hmac::<Sha256>::new_from_slice(key).ok()?;
    let tag = mac.chain_update(format!("{id}.{seconds}.{body}")).finalize().into_bytes();
    Some(format!("v1,{}", BASE64_STANDARD.encode(tag)))
}

fn request(webhook: &Webhook, announcement: &Announcement) -> Option<Request<String>> {
    let (id, body) = (&announcement.id, announcement.body.to_string());
    let seconds = Timestamp::now().as_second();
    let signature = signature(webhook.signing_key.expose_secret(), id, seconds, &body)?;
    Request::post(&webhook.url)
        .header(header::CONTENT_TYPE, "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", seconds)
        .header("webhook-signature", signature)
        .body(body)
        .ok()
}

/// How a receiver answered one request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Receipt {
    /// The status, or why there was no reply.
    status: Result<StatusCode, String>,
    retry_after: Option<Duration>,
}

impl From<Result<StatusCode, String>> for Receipt {
    fn from(status: Result<StatusCode, String>) -> Self {
        Self { status, retry_after: None }
    }
}

impl<Body> From<Result<Response<Body>, String>> for Receipt {
    fn from(reply: Result<Response<Body>, String>) -> Self {
        let header = reply.as_ref().ok().and_then(|it| it.headers().get(header::RETRY_AFTER));
        let retry_after = header.and_then(|value| wait_asked_for(value.to_str().ok()?));
        Self { status: reply.map(|reply| reply.status()), retry_after }
    }
}

/// Reads `retry-after`, which is a number of seconds or a date.
fn wait_asked_for(value: &str) -> Option<Duration> {
    let until_the_date = || {
        let date = rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        date.duration_since(Timestamp::now()).try_into().ok()
    };
    let wait = value.parse().ok().map(Duration::from_secs).or_else(until_the_date)?;
    Some(wait.min(GIVE_UP_AFTER.unsigned_abs()))
}

/// A receiver's request to pause or stop. It applies to every message to that receiver, until the
/// file is reloaded.
#[derive(Clone, Copy)]
enum Throttle {
    /// It answered 410 Gone.
    NoMore,
    NotBefore(Instant),
}

/// Each webhook's throttle by its name, with the settings under which it was asked for.
type Throttles = BTreeMap<String, (Weak<Settings>, Throttle)>;

#[derive(Clone)]
struct Courier {
    writer: Writer,
    throttles: Arc<Mutex<Throttles>>,
}

pub(crate) async fn keep_announcing<F>(writer: Writer, send: fn(Request<String>) -> F)
where
    F: Future<Output: Into<Receipt>> + Send + 'static,
{
    let (mut registry, mut begun) = (writer.published.subscribe(), BTreeSet::new());
    let (courier, mut deliveries) = (Courier { writer, throttles: Arc::default() }, JoinSet::new());
    loop {
        let outbox = registry.borrow_and_update().outbox.clone();
        begun.retain(|(id, _)| outbox.contains_key(id));
        for announcement in outbox.values() {
            for webhook in &announcement.webhooks {
                if begun.insert((announcement.id.clone(), webhook.clone())) {
                    deliveries.spawn(courier.clone().deliver(
                        announcement.clone(),
                        webhook.clone(),
                        send,
                    ));
                }
            }
        }
        while deliveries.try_join_next().is_some() {}
        _ = registry.changed().await;
    }
}

impl Courier {
    async fn deliver<F>(
        self,
        announcement: Announcement,
        name: String,
        send: fn(Request<String>) -> F,
    ) where
        F: Future<Output: Into<Receipt>>,
    {
        let sent = self.send_until_taken(&announcement, &name, send).await;
        if let Err(why) = sent {
            tracing::error!(webhook = name, "a message is dropped, as {why}");
        }
        let done =
            Decision::Dispatched { id: announcement.id, webhook: name, is_delivered: sent.is_ok() };
        // If this is not stored, the next start sends the message again under the same id.
        _ = self.writer.write(|change| change.decide(done.clone())).await;
    }

    /// Retries a message until its receiver accepts it. An error says why it gave up.
    async fn send_until_taken<F>(
        &self,
        announcement: &Announcement,
        name: &str,
        send: fn(Request<String>) -> F,
    ) -> Result<(), &'static str>
    where
        F: Future<Output: Into<Receipt>>,
    {
        let mut pause = FIRST_PAUSE;
        loop {
            // The settings are read each time, so that a reload can mend a wrong URL or secret.
            let settings = self.writer.settings();
            let asked = self.throttles.lock().await.get(name).cloned();
            match asked.filter(|(under, _)| under.ptr_eq(&Arc::downgrade(&settings))) {
                Some((_, Throttle::NoMore)) => return Err(GONE),
                Some((_, Throttle::NotBefore(at))) if at > Instant::now() => {
                    tokio::time::sleep_until(at.min(Instant::now() + FIRST_PAUSE)).await;
                    continue;
                }
                _ => {}
            }
            let request = settings.webhooks.get(name).and_then(|it| request(it, announcement));
            let Receipt { status, retry_after } =
                send(request.ok_or("its webhook has left the file")?).await.into();
            let is_gone = status == Ok(StatusCode::GONE);
            let problem = match status {
                Ok(status) if status.is_success() => return Ok(()),
                Ok(status) => format!("it answered {status}"),
                Err(problem) => problem,
            };
            let throttle = is_gone
                .then_some(Throttle::NoMore)
                .or(retry_after.map(|wait| Throttle::NotBefore(Instant::now() + wait)));
            self.throttles
                .lock()
                .await
                .extend(throttle.map(|it| (name.into(), (Arc::downgrade(&settings), it))));
            if is_gone {
                return Err(GONE);
            }
            if Timestamp::now().duration_since(announcement.at) > GIVE_UP_AFTER {
                return Err("its receiver has not taken it for three days");
            }
            let wait = pause.max(retry_after.unwrap_or_default());
            tracing::warn!(webhook = name, problem, "a webhook failed; next try in {wait:?}");
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_the_standard_s_published_example() {
        let key = BASE64_STANDARD.decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let (id, body) = ("msg_p5jXN8AQM9LWM0D4loKWxJek", r#"{"test": 2432232314}"#);
        assert_eq!(
            signature(&key, id, 1_614_265_330, body).unwrap(),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_never_longer_than_a_message_is_kept() {
        let (hour, longest) = (Duration::from_secs(3600), GIVE_UP_AFTER.unsigned_abs());
        for (value, wanted) in [
            ("3600", Some(hour)),
            ("18446744073709551615", Some(longest)),
            ("Fri, 31 Dec 2100 23:59:59 GMT", Some(longest)),
            ("Sun, 06 Nov 1994 08:49:37 GMT", None),
            ("soon", None),
        ] {
            assert_eq!(wait_asked_for(value), wanted, "{value}");
        }
    }
}
