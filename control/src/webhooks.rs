//! Sends announcements as Standard Webhooks, at least once each.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use holdgate_config::Webhook;
use http::{Request, StatusCode, header};
use jiff::{SignedDuration, Timestamp};
use secrecy::ExposeSecret;
use sha2::Sha256;
use tokio::task::JoinSet;

use crate::Control;
use crate::decision::{Announcement, Decision};
use crate::replicas::until_first;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(72);

/// Slack reads these three as markup, which a name could use to mention a whole channel.
pub(crate) fn slack_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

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

impl Control {
    /// `send` makes one request. Its error must not name the URL, which can be a secret.
    pub async fn keep_announcing<F>(self, send: fn(Request<String>) -> F)
    where
        F: Future<Output = Result<StatusCode, String>> + Send + 'static,
    {
        let (mut registry, mut begun) = (self.published.subscribe(), BTreeSet::new());
        let mut deliveries = JoinSet::new();
        loop {
            let outbox = registry.borrow_and_update().outbox.clone();
            begun.retain(|(id, _)| outbox.contains_key(id));
            for announcement in outbox.values() {
                for webhook in &announcement.webhooks {
                    if begun.insert((announcement.id.clone(), webhook.clone())) {
                        let (announcement, webhook) = (announcement.clone(), webhook.clone());
                        deliveries.spawn(self.clone().deliver(announcement, webhook, send));
                    }
                }
            }
            while deliveries.try_join_next().is_some() {}
            _ = registry.changed().await;
        }
    }

    async fn deliver<F>(
        self,
        announcement: Announcement,
        name: String,
        send: fn(Request<String>) -> F,
    ) where
        F: Future<Output = Result<StatusCode, String>>,
    {
        let mut pause = FIRST_PAUSE;
        let is_delivered = loop {
            // Read each time, so that a reload can mend a wrong URL or secret.
            let request =
                self.settings().webhooks.get(&name).and_then(|it| request(it, &announcement));
            let Some(request) = request else {
                tracing::warn!(webhook = name, "a message is dropped, as its webhook is gone");
                break false;
            };
            let problem = match send(request).await {
                Ok(status) if status.is_success() => break true,
                Ok(status) => format!("it answered {status}"),
                Err(problem) => problem,
            };
            if Timestamp::now().duration_since(announcement.at) > GIVE_UP_AFTER {
                tracing::error!(webhook = name, problem, "gave up on a webhook after three days");
                break false;
            }
            tracing::warn!(webhook = name, problem, "a webhook failed; next try in {pause:?}");
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        };
        let done = Decision::Dispatched { id: announcement.id, webhook: name, is_delivered };
        // If this is not stored, the next start sends the message again under the same id.
        _ = until_first(|| async {
            let (turn, mut change) = self.begin().await;
            change.decide(done.clone())?;
            self.commit(turn, change).await
        })
        .await;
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
    fn a_name_cannot_mention_a_slack_channel() {
        assert_eq!(slack_text("<!channel> & co"), "&lt;!channel&gt; &amp; co");
    }
}
